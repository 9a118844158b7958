package keychain

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/effecttest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

// testStore takes an empty entry through a ledger's creation and a rotation.
func testStore(t *testing.T, store effect.KeyStore) {
	ctx := t.Context()
	l := effecttest.OpenConfig(t, effect.Config{Key: store})
	first := must(store.Key(ctx))
	if err := store.CreateKey(ctx, newKey()); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second key: %v", err)
	}
	rotated := must(l.RotateKey(ctx, effect.Rotation{}))
	retired := *store.(*keyStore)
	retired.account += ".retired-" + rotated.From[7:19]
	keys := must(l.Keyring(ctx)).Keys
	if !keys[0].PublicKey.Equal(first.Public()) || !keys[0].PublicKey.Equal(must(retired.Key(ctx)).Public()) || !keys[1].PublicKey.Equal(must(store.Key(ctx)).Public()) {
		t.Error("the entries are not the keyring's keys")
	}
	if _, err := store.StagedKey(ctx); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the successor is still staged: %v", err)
	}
}

func wantNoLedger(t *testing.T, store effect.KeyStore, mention string) {
	t.Helper()
	_, err := effect.Open(t.TempDir(), effect.Config{Scope: effect.Scope{Project: "test"}, Key: store, Create: true})
	if !errors.Is(err, effect.ErrUnavailable) || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "canary") {
		t.Errorf("got %v, want %s", err, mention)
	}
}

// A memoryVault fails every write once it has made so many.
type memoryVault struct {
	entries map[string][]byte
	writes  int
}

func (m *memoryVault) store() effect.KeyStore {
	return &keyStore{"service", "key", func(context.Context) (vault, error) { return m, nil }}
}

func (m *memoryVault) get(_ context.Context, _, account string) ([]byte, error) {
	if m.entries[account] == nil {
		return nil, errNoEntry
	}
	return m.entries[account], nil
}

func (m *memoryVault) put(_ context.Context, _, account string, secret []byte, _ bool) error {
	if m.writes--; m.writes < 0 {
		return errors.New("the service stopped")
	}
	m.entries[account] = secret
	return nil
}

func (m *memoryVault) remove(ctx context.Context, service, account string) error {
	return m.put(ctx, service, account, nil, true)
}

func TestARotationCutShortAtAnyWriteLosesNoKey(t *testing.T) {
	for writes := range 4 {
		m := &memoryVault{entries: map[string][]byte{}, writes: 1}
		l := effecttest.OpenConfig(t, effect.Config{Key: m.store()})
		first := m.entries["key"]
		m.writes = writes
		if _, err := l.RotateKey(t.Context(), effect.Rotation{}); err == nil {
			t.Fatalf("a rotation took %d writes", writes)
		}
		m.writes = 4
		must(l.RotateKey(t.Context(), effect.Rotation{}))
		keys := must(l.Keyring(t.Context())).Keys
		kept := slices.ContainsFunc(slices.Collect(maps.Values(m.entries)), func(secret []byte) bool { return slices.Equal(secret, first) })
		if len(keys) != 2 || !kept || !keys[1].PublicKey.Equal(must(m.store().Key(t.Context())).Public()) {
			t.Errorf("after %d writes: %d keys, the first kept: %v", writes, len(keys), kept)
		}
	}
}

func TestABadEntryOrNameIsNotAMissingKey(t *testing.T) {
	for secret, mention := range map[string]string{"canary": "not an unencrypted Ed25519 key", strings.Repeat("canary", maxSecret): "larger than"} {
		wantNoLedger(t, (&memoryVault{entries: map[string][]byte{"key": []byte(secret)}}).store(), mention)
	}
	for _, account := range []string{"", "a\nb", "\xff", strings.Repeat("a", maxName+1)} {
		wantNoLedger(t, &keyStore{service: Service, account: account}, "control characters")
	}
}
