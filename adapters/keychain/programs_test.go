//go:build unix

package keychain

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/effect-ledger/effect"
)

// Scripts stand in for security(1) and PowerShell. They show what those are
// given and how their exits are read, not what the real ones do.
func TestAProgramGetsTheKeyOnlyOnStandardInput(t *testing.T) {
	const account = `a "b" \ $(c)`
	for name, c := range map[string]struct {
		store     func(program string) *keyStore
		wantNamed string
	}{
		"macOS":   {func(p string) *keyStore { return &keyStore{"s", account, macKeychain{p}.open} }, `add-generic-password -s "s" -a "a \"b\" \\ $(c)" -w "`},
		"Windows": {func(p string) *keyStore { return &keyStore{"s", account, passwordVault{p}.open} }, account},
	} {
		t.Run(name, func(t *testing.T) {
			program := func(script string) (*keyStore, string) {
				path := filepath.Join(t.TempDir(), "program")
				must(0, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700))
				return c.store(path), path
			}
			key := newKey()
			text := strings.TrimSpace(string(must(effect.FormatKey(key))))
			store, path := program(`echo "$@" >>"$0.args"; printf %s "$EFFECT_KEYCHAIN_ACCOUNT" >>"$0.in"; cat >>"$0.in"; echo ` + text)
			must(0, store.CreateKey(t.Context(), key))
			args, in := string(must(os.ReadFile(path+".args"))), string(must(os.ReadFile(path+".in")))
			if strings.Contains(args, text) || !strings.Contains(in, c.wantNamed+text) {
				t.Errorf("arguments %q, input %q", args, in)
			}
			if err := store.StageKey(t.Context(), newKey()); err == nil {
				t.Error("a write that was not kept passed")
			}

			store, _ = program("exit 44")
			if _, err := store.Key(t.Context()); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("no entry: %v", err)
			}
			store, _ = program("exit 45")
			if err := store.CreateKey(t.Context(), key); !errors.Is(err, fs.ErrExist) {
				t.Errorf("a taken entry: %v", err)
			}
			store, path = program("echo canary >&2; exit 36")
			wantNoLedger(t, store, "may be locked")
			wantNoLedger(t, c.store(path+".none"), "headless")
		})
	}
}
