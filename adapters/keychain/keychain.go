// Package keychain keeps the ledger key in the host's secret service.
//
// Pass [New] as Config.Key. It uses the Secret Service on the D-Bus session bus
// (GNOME Keyring, KWallet, KeePassXC), the Keychain on macOS, and the
// PasswordVault on Windows. Entries have the names and the format of the
// reference implementation's.
//
// A machine with no secret service gets an error at once, and an unlock prompt
// that nobody answers gets one after 30 seconds. Neither is taken for a missing
// key. Servers and containers are better served by [effect.KeySecret].
package keychain

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/canon"
)

// Service is the service name under which the effect command keeps its keys.
const Service = "effects.aiwg.io"

// Account returns the account name under which the effect command keeps the
// key of a scope.
func Account(s effect.Scope) string {
	return "ledger/" + cmp.Or(s.Tenant, "local") + "/" + s.Project + "/" + cmp.Or(s.Subsystem, "delivery")
}

// New returns the key store of one entry. A successor waits at account.next,
// and a rotated key stays at account.retired-<key ID prefix>, since another
// ledger may still use it.
func New(service, account string) effect.KeyStore {
	s := &keyStore{service: service, account: account, open: openSecretService}
	switch runtime.GOOS {
	case "darwin":
		s.open = macKeychain{"/usr/bin/security"}.open
	case "windows":
		s.open = passwordVault{"powershell.exe"}.open
	}
	return s
}

const (
	timeout   = 30 * time.Second
	maxName   = 1024
	maxSecret = 16 << 10
)

// A vault is the host's secret service, for as long as its context lasts.
type vault interface {
	// get returns errNoEntry only when the service says that there is none.
	get(ctx context.Context, service, account string) ([]byte, error)
	// put returns errTaken if there is an entry and replace is false.
	put(ctx context.Context, service, account string, secret []byte, replace bool) error
	remove(ctx context.Context, service, account string) error
}

var (
	errNoEntry = errors.New("no such entry")
	errTaken   = errors.New("it already holds a key")
)

type keyStore struct {
	service, account string
	open             func(context.Context) (vault, error)
}

func (s *keyStore) staged() string { return s.account + ".next" }

func (s *keyStore) Key(ctx context.Context) (crypto.Signer, error) { return s.load(ctx, s.account) }

func (s *keyStore) StagedKey(ctx context.Context) (crypto.Signer, error) {
	return s.load(ctx, s.staged())
}

func (s *keyStore) CreateKey(ctx context.Context, key ed25519.PrivateKey) error {
	return s.with(ctx, s.account, func(ctx context.Context, v vault) error { return s.write(ctx, v, s.account, key, false) })
}

func (s *keyStore) StageKey(ctx context.Context, key ed25519.PrivateKey) error {
	return s.with(ctx, s.staged(), func(ctx context.Context, v vault) error { return s.write(ctx, v, s.staged(), key, true) })
}

// PromoteKey has each key in at least one entry at every step.
func (s *keyStore) PromoteKey(ctx context.Context) error {
	return s.with(ctx, s.staged(), func(ctx context.Context, v vault) error {
		successor, err := s.read(ctx, v, s.staged())
		if err != nil {
			return err
		}
		old, err := s.read(ctx, v, s.account)
		if err == nil && !old.Equal(successor) {
			err = s.retire(ctx, v, old)
		}
		if err != nil && !errors.Is(err, errNoEntry) {
			return err
		}
		if err := s.write(ctx, v, s.account, successor, true); err != nil {
			return err
		}
		return v.remove(ctx, s.service, s.staged())
	})
}

func (s *keyStore) retire(ctx context.Context, v vault, key ed25519.PrivateKey) error {
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return err
	}
	return s.write(ctx, v, s.account+".retired-"+canon.Digest(der)[len("sha256:"):][:12], key, true)
}

func (s *keyStore) load(ctx context.Context, account string) (key crypto.Signer, err error) {
	err = s.with(ctx, account, func(ctx context.Context, v vault) error {
		private, err := s.read(ctx, v, account)
		if err == nil {
			key = private
		}
		return err
	})
	return key, err
}

func (s *keyStore) read(ctx context.Context, v vault, account string) (ed25519.PrivateKey, error) {
	secret, err := v.get(ctx, s.service, account)
	if err != nil {
		return nil, err
	}
	if len(secret) > maxSecret {
		return nil, fmt.Errorf("it is larger than %d bytes, so it is not a key", maxSecret)
	}
	return effect.ParseKey(secret)
}

// write reads the key back, since the ledger is about to depend on it.
func (s *keyStore) write(ctx context.Context, v vault, account string, key ed25519.PrivateKey, replace bool) error {
	text, err := effect.FormatKey(key)
	if err != nil {
		return err
	}
	if err := v.put(ctx, s.service, account, bytes.TrimSpace(text), replace); err != nil {
		return err
	}
	stored, err := s.read(ctx, v, account)
	if errors.Is(err, errNoEntry) || err == nil && !stored.Equal(key) {
		return errors.New("the secret service did not keep the key")
	}
	return err
}

func validName(name string) bool {
	return name != "" && len(name) <= maxName && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// with runs fn on the vault within the timeout, and words its error.
func (s *keyStore) with(ctx context.Context, account string, fn func(context.Context, vault) error) error {
	if !validName(s.service) || !validName(s.account) {
		return fmt.Errorf("keychain: service and account must be 1 to %d bytes of text without control characters", maxName)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	v, err := s.open(ctx)
	if err == nil {
		err = fn(ctx, v)
	}
	entry := fmt.Sprintf("keychain entry %q of service %q", account, s.service)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNoEntry):
		return fmt.Errorf("%s: %w", entry, fs.ErrNotExist)
	case errors.Is(err, errTaken):
		return fmt.Errorf("%s: %w", entry, fs.ErrExist)
	case ctx.Err() != nil:
		return fmt.Errorf("%s: the secret service did not answer, and may be waiting to be unlocked: %w", entry, ctx.Err())
	}
	// Not wrapped: a missing socket or program matches fs.ErrNotExist, which
	// would tell the ledger to make a new key.
	return errors.New(entry + ": " + err.Error())
}

func unavailable(cause error) error {
	return fmt.Errorf("no secret service is available (%w); on a headless machine keep the key in a file or a mounted secret", cause)
}
