package cosign_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"golang.org/x/crypto/ssh"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/cosign"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var checkpoint = []byte(`{"sequence":0}` + "\n")

func file(tb testing.TB, data []byte) string {
	path := filepath.Join(tb.TempDir(), "file")
	return must(path, os.WriteFile(path, data, 0o600))
}

func asSaved(text []byte) []byte {
	return []byte("\uFEFF" + strings.ReplaceAll(string(text), "\n", "\r\n") + "\r\n\r\n")
}

func sshPair() (private, public []byte) {
	_, key, _ := ed25519.GenerateKey(nil)
	return pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, ""))), ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(key.Public())))
}

func pgpEntity(cfg packet.Config) *openpgp.Entity {
	cfg.Algorithm = packet.PubKeyAlgoEdDSA
	return must(openpgp.NewEntity("auditor", "", "auditor@example.com", &cfg))
}

func exported(e *openpgp.Entity) (private, public []byte) {
	var a, b bytes.Buffer
	must(0, errors.Join(e.SerializePrivateWithoutSigning(&a, nil), e.Serialize(&b)))
	return a.Bytes(), b.Bytes()
}

var formats = map[string]struct {
	open func(cosign.Config) (effect.Cosigner, error)
	pair func() (private, public []byte)
}{
	"SSH":     {cosign.SSH, sshPair},
	"OpenPGP": {cosign.OpenPGP, func() ([]byte, []byte) { return exported(pgpEntity(packet.Config{})) }},
}

func TestALedgerKeyAloneCannotMakeACheckpointPass(t *testing.T) {
	for name, format := range formats {
		t.Run(name, func(t *testing.T) {
			private, public := format.pair()
			stranger, _ := format.pair()
			dir := t.TempDir()
			cfg := effect.Config{Scope: effect.Scope{Project: "test"}, Sink: effect.DirSink(t.TempDir())}
			key, n := effect.KeyFile(filepath.Join(t.TempDir(), "key")), 0
			write := func(c effect.Cosigner) error {
				cfg := cfg
				cfg.Key, cfg.Create, cfg.Cosigner, n = key, true, c, n+1
				l := must(effect.Open(dir, cfg))
				_, _, err := l.Intent(t.Context(), effect.Spec{Kind: "x.test.send", Target: fmt.Sprint("x-test:", n), Payload: []byte{}})
				return errors.Join(err, l.Close())
			}
			auditor := must(format.open(cosign.Config{Trusted: file(t, public)}))
			wantFault := func(want string) {
				t.Helper()
				cfg := cfg
				cfg.Cosigner = auditor
				l := must(effect.Open(dir, cfg))
				defer l.Close()
				if _, err := l.Verify(t.Context()); (err == nil) != (want == "") || err != nil && (!errors.Is(err, effect.ErrIntegrity) || !strings.Contains(err.Error(), want)) {
					t.Errorf("got %v, want %q", err, want)
				}
			}
			ours := must(format.open(cosign.Config{Key: file(t, private)}))
			must(0, write(ours))
			wantFault("")
			if err := write(auditor); !errors.Is(err, effect.ErrUnavailable) || !strings.Contains(err.Error(), "only checks") {
				t.Errorf("a checkpoint with no private key: %v", err)
			}
			must(0, write(nil))
			wantFault("checkpoint-cosignature-missing")

			// Nor by keeping back the ledger's copy, so that only the sink has it.
			local := filepath.Join(dir, "effects", "delivery", "checkpoints", "1.json")
			must(0, os.Remove(local))
			wantFault("checkpoint-cosignature-missing")

			must(0, write(must(format.open(cosign.Config{Key: file(t, stranger)}))))
			wantFault("not a trusted key")
			signatures := filepath.Join(dir, "effects", "delivery", "cosignatures")
			must(0, os.Rename(filepath.Join(signatures, "0.sig"), filepath.Join(signatures, "2.sig")))
			wantFault("checkpoint-cosignature-invalid")
		})
	}
}

func TestBadKeyFilesAreNamedAndNotQuoted(t *testing.T) {
	for name, format := range formats {
		if _, err := format.open(cosign.Config{}); err == nil {
			t.Errorf("%s: no keys passed", name)
		}
		for _, path := range []string{file(t, nil), file(t, []byte("canary")), file(t, bytes.Repeat([]byte("canary"), 1<<20)), filepath.Join(t.TempDir(), "none")} {
			for _, cfg := range []cosign.Config{{Key: path}, {Trusted: path}} {
				if _, err := format.open(cfg); err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "canary") {
					t.Errorf("%s: got %v", name, err)
				}
			}
		}
	}
	_, public := sshPair()
	limited := file(t, append([]byte("# keys\n"+`valid-before="20200101" `), public...))
	if _, err := cosign.SSH(cosign.Config{Trusted: limited}); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("a key with a limit: %v", err)
	}
}

func TestAnOpenPGPSignatureOutlivesExpiryButNotRevocation(t *testing.T) {
	past := packet.Config{Time: func() time.Time { return time.Now().Add(-2 * time.Hour) }, KeyLifetimeSecs: 3600}
	e := pgpEntity(past)
	var sig bytes.Buffer
	must(0, openpgp.ArmoredDetachSign(&sig, e, bytes.NewReader(checkpoint), &past))
	private, public := exported(e)
	c := must(cosign.OpenPGP(cosign.Config{Key: file(t, private), Trusted: file(t, public)}))
	must(0, c.CheckCosignature(t.Context(), checkpoint, sig.Bytes()))
	if _, err := c.Cosign(t.Context(), checkpoint); err == nil {
		t.Error("an expired key signed")
	}
	must(0, e.RevokeKey(packet.KeyRetired, "", nil))
	_, revoked := exported(e)
	c = must(cosign.OpenPGP(cosign.Config{Key: file(t, private), Trusted: file(t, revoked)}))
	if err := c.CheckCosignature(t.Context(), checkpoint, sig.Bytes()); err == nil {
		t.Error("a revoked key's signature passed")
	}
}

func FuzzCheckCosignature(f *testing.F) {
	var cosigners []effect.Cosigner
	for _, format := range formats {
		private, _ := format.pair()
		c := must(format.open(cosign.Config{Key: file(f, private)}))
		cosigners = append(cosigners, c)
		f.Add(must(c.Cosign(f.Context(), checkpoint)))
	}
	f.Fuzz(func(t *testing.T, signature []byte) {
		for _, c := range cosigners {
			if c.CheckCosignature(t.Context(), []byte("never signed"), signature) == nil {
				t.Error("it passed")
			}
		}
	})
}

func FuzzKeyFile(f *testing.F) {
	for _, format := range formats {
		private, public := format.pair()
		f.Add(private)
		f.Add(public)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		path := file(t, data)
		for _, format := range formats {
			for _, cfg := range []cosign.Config{{Key: path}, {Trusted: path}} {
				if c, err := format.open(cfg); err == nil && c.CheckCosignature(t.Context(), checkpoint, data) == nil {
					t.Error("a key passed as a signature")
				}
			}
		}
	})
}

func ExampleSSH() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	keyFile := filepath.Join(dir, "id_ed25519") // as ssh-keygen makes it
	_, key, _ := ed25519.GenerateKey(nil)
	if err := os.WriteFile(keyFile, pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, ""))), 0o600); err != nil {
		panic(err)
	}

	root := filepath.Join(dir, "ledger")
	l := must(effect.Open(root, effect.Config{
		Scope: effect.Scope{Project: "shop"}, Key: effect.KeyFile(filepath.Join(dir, "key")), Create: true,
		Verifiers: []effect.EffectVerifier{effect.Acknowledged("x.shop.refund")},
		Sink:      effect.DirSink(dir),
		Cosigner:  must(cosign.SSH(cosign.Config{Key: keyFile})),
	}))
	defer l.Close()
	spec := effect.Spec{Kind: "x.shop.refund", Target: "x-shop:order/42", Payload: []byte("19.99")}
	must(l.Do(ctx, spec, func(context.Context, effect.ID) error { return nil }))
	must(l.Checkpoint(ctx))

	signature := must(os.ReadFile(filepath.Join(root, "effects", "delivery", "cosignatures", "0.sig")))
	fmt.Println(strings.Split(string(signature), "\n")[0])
	// Output: -----BEGIN SSH SIGNATURE-----
}
