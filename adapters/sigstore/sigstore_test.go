package sigstore_test

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/secure-systems-lab/go-securesystemslib/encrypted"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/youmark/pkcs8"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/sigstore"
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

func passphrase(text string) func() ([]byte, error) {
	return func() ([]byte, error) { return []byte(text), nil }
}

// encrypt writes a key as cosign does, with its cheapest scrypt parameters.
func encrypt(key crypto.PrivateKey, passphrase string) string {
	sealed := must(encrypted.EncryptWithCustomKDFParameters(must(x509.MarshalPKCS8PrivateKey(key)), []byte(passphrase), encrypted.Legacy))
	return string(pem.EncodeToMemory(&pem.Block{Type: string(cryptoutils.EncryptedSigstorePrivateKeyPEMType), Bytes: sealed}))
}

func keyFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "cosign.key")
	return must(path, os.WriteFile(path, []byte(text), 0o600))
}

func do(l *effect.Ledger, n int) (effect.Receipt, error) {
	spec := effect.Spec{Kind: "x.test.send", Target: "x-test:inbox", Context: map[string]any{"n": n}, Payload: []byte{}}
	return l.Do(context.Background(), spec, func(context.Context, effect.ID) error { return nil })
}

func open(t *testing.T, key effect.KeyProvider) *effect.Ledger {
	return effecttest.OpenConfig(t, effect.Config{Key: key, Verifiers: []effect.EffectVerifier{effect.Acknowledged("x.test.send")}})
}

func TestALedgerRotatesFromAnEncryptedKeyToASigner(t *testing.T) {
	first, second := newKey(), newKey()
	saved := "\uFEFF" + strings.ReplaceAll(encrypt(first, "canary"), "\n", "\r\n") + "\r\n"
	l := open(t, sigstore.EncryptedKey(keyFile(t, saved), passphrase("canary")))
	must(do(l, 1))
	successor := must(sigstore.Signer(must(signature.LoadED25519Signer(second))).Key(t.Context()))
	must(l.RotateKey(t.Context(), effect.Rotation{Successor: successor}))
	must(do(l, 2))
	if keys := must(l.Keyring(t.Context())).Keys; !keys[0].PublicKey.Equal(first.Public()) || !keys[1].PublicKey.Equal(second.Public()) {
		t.Errorf("got %+v", keys)
	}
}

func TestAnEmptyPassphraseIsAPassphrase(t *testing.T) {
	none := func() ([]byte, error) { return nil, nil }
	must(sigstore.EncryptedKey(keyFile(t, encrypt(newKey(), "")), none).Key(t.Context()))
}

func TestAnEncryptedPKCS8KeyIsRead(t *testing.T) {
	key := newKey()
	text := pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: must(pkcs8.MarshalPrivateKey(key, []byte("canary"), nil))})
	if !key.Equal(must(sigstore.EncryptedKey(keyFile(t, string(text)), passphrase("canary")).Key(t.Context()))) {
		t.Error("another key was read")
	}
}

type brokenSigner struct{ signature.Signer }

func (brokenSigner) SignMessage(io.Reader, ...signature.SignOption) ([]byte, error) {
	return nil, errors.New("permission denied")
}

func TestAKeyThatCannotSignMakesNoLedger(t *testing.T) {
	ecdsa, private, err := signature.NewDefaultECDSASignerVerifier()
	good := keyFile(t, encrypt(newKey(), must("canary", err)))
	for _, c := range []struct {
		want string
		key  effect.KeyProvider
	}{
		{"passphrase is wrong", sigstore.EncryptedKey(good, passphrase("canary-2"))},
		{"no passphrase function", sigstore.EncryptedKey(good, nil)},
		{"key-unreadable", sigstore.EncryptedKey(good, func() ([]byte, error) { return nil, fs.ErrNotExist })},
		{"key-missing", sigstore.EncryptedKey(good+".none", passphrase(""))},
		{"not a private key", sigstore.EncryptedKey(keyFile(t, "canary"), passphrase(""))},
		{"must be Ed25519", sigstore.EncryptedKey(keyFile(t, string(must(cryptoutils.MarshalPrivateKeyToPEM(private)))), passphrase(""))},
		{"must be Ed25519", sigstore.Signer(ecdsa)},
		{"pure Ed25519", sigstore.Signer(must(signature.LoadED25519phSigner(newKey())))},
		{"permission denied", sigstore.Signer(brokenSigner{must(signature.LoadED25519Signer(newKey()))})},
		{"is nil", sigstore.Signer(nil)},
	} {
		dir := t.TempDir()
		_, err := effect.Open(dir, effect.Config{Scope: effect.Scope{Project: "test"}, Key: c.key, Create: true})
		if !errors.Is(err, effect.ErrUnavailable) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "canary") {
			t.Errorf("got %v, want %s", err, c.want)
		}
		if _, err := os.Stat(filepath.Join(dir, "effects", "delivery", "keyring.json")); err == nil {
			t.Errorf("%s: a keyring was made", c.want)
		}
	}
}

func ExampleSigner() {
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)

	// In production, the result of sigstore's kms.Get.
	signer, _, err := signature.NewDefaultED25519SignerVerifier()
	if err != nil {
		panic(err)
	}
	l := must(effect.Open(dir, effect.Config{
		Scope: effect.Scope{Project: "shop"}, Key: sigstore.Signer(signer), Create: true,
		Verifiers: []effect.EffectVerifier{effect.Acknowledged("x.shop.refund")},
	}))
	defer l.Close()
	spec := effect.Spec{Kind: "x.shop.refund", Target: "x-shop:order/42", Payload: []byte("19.99")}
	receipt, err := l.Do(context.Background(), spec, func(context.Context, effect.ID) error { return nil })
	fmt.Println(receipt.Status, err)
	// Output: completed <nil>
}
