// Package effecttest tests code that uses a ledger. Start with [Open], a
// throwaway ledger, and [NewTarget], a target that fails on cue.
//
// [Crash] kills and restarts a flow at every crash point, [Seed] puts an effect
// into a chosen state, and [CheckVerifier] looks for false verdicts in a verifier.
package effecttest

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"testing"

	"github.com/effect-ledger/effect"
)

// Open returns a new ledger in a temporary directory. When the test ends the
// ledger is closed and verified, and any damage fails the test.
func Open(tb testing.TB, verifiers ...effect.EffectVerifier) *effect.Ledger {
	tb.Helper()
	return OpenConfig(tb, effect.Config{Verifiers: verifiers})
}

// OpenConfig is [Open] with a Config, whose project and key may be left out.
func OpenConfig(tb testing.TB, cfg effect.Config) *effect.Ledger {
	tb.Helper()
	dir, cfg := tb.TempDir(), complete(cfg)
	l, err := effect.Open(dir, cfg)
	if err != nil {
		tb.Fatalf("effecttest: %v", err)
	}
	tb.Cleanup(func() {
		if err := cmp.Or(l.Close(), verify(dir, cfg)); err != nil {
			tb.Errorf("effecttest: the ledger at cleanup: %v", err)
		}
	})
	return l
}

func complete(cfg effect.Config) effect.Config {
	cfg.Scope.Project, cfg.Create = cmp.Or(cfg.Scope.Project, "effecttest"), true
	if cfg.Key == nil {
		_, key, _ := ed25519.GenerateKey(nil) // the system's random source does not fail
		cfg.Key = effect.KeySigner(key)
	}
	return cfg
}

// verify opens the files afresh, so it works on a ledger that the test closed.
func verify(dir string, cfg effect.Config) error {
	l, err := effect.Open(dir, effect.Config{Scope: cfg.Scope, Sink: cfg.Sink, Clock: cfg.Clock})
	if err != nil {
		return err
	}
	_, err = l.Verify(context.Background())
	return cmp.Or(err, l.Close())
}
