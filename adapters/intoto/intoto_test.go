package intoto_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	attestation "github.com/in-toto/attestation/go/v1"
	"github.com/in-toto/in-toto-golang/in_toto"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/intoto"
	"github.com/effect-ledger/effect/effecttest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A sample is a ledger whose effects have their intent signed by its first key,
// and their outcome by its second.
type sample struct {
	*effect.Ledger
	clock             *effecttest.Clock
	keys              map[string]ed25519.PrivateKey
	first             string
	completed, failed effect.ID
}

func newSample(tb testing.TB) sample {
	ctx := context.Background()
	a, b := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, 32)), ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, 32))
	present := effect.VerifierFunc(effect.VerifierInfo{Kind: "x.test.send", Version: "1.0.0"}, func(context.Context, effect.VerifyRequest) (effect.Observation, error) {
		return effect.Observation{Result: effect.Present, Reason: effect.MarkerMatch, Complete: true}, nil
	})
	s := sample{clock: effecttest.NewClock()}
	s.Ledger = effecttest.OpenConfig(tb, effect.Config{Key: effect.KeySigner(a), Clock: s.clock.Now, Verifiers: []effect.EffectVerifier{present}})
	for n, id := range []*effect.ID{&s.completed, &s.failed} {
		r, _, err := s.Intent(ctx, effect.Spec{Kind: "x.test.send", Target: "x-test:é<&>", Context: map[string]any{"n": n}, Payload: []byte("canary")})
		*id = must(r, err).ID
	}
	rotated := must(s.RotateKey(ctx, effect.Rotation{Successor: b}))
	s.first, s.keys = rotated.From, map[string]ed25519.PrivateKey{rotated.From: a, rotated.To: b}
	must(s.Reconcile(ctx, s.completed))
	must(s.Fail(ctx, s.failed, effect.TargetRejected))
	return s
}

func (s sample) export(id effect.ID) []byte {
	return must(intoto.Export(context.Background(), s.Ledger, id))
}

// eachEnvelope visits a record of every phase.
func eachEnvelope(t *testing.T, visit func(envelope []byte, r effect.Record, key ed25519.PrivateKey)) {
	s, phases := newSample(t), map[effect.Phase]bool{}
	for range 2 {
		for _, id := range []effect.ID{s.completed, s.failed} {
			b := must(intoto.Check(bytes.NewReader(s.export(id)), s.first))
			for i, r := range b.Records {
				phases[r.Phase] = true
				visit(b.Envelopes[i], r, s.keys[r.KeyID])
			}
		}
		s.clock.Advance(time.Hour)
		must(s.Purge(t.Context(), effect.Retention{Period: time.Minute}))
	}
	if len(phases) != 5 {
		t.Errorf("only %v were seen", phases)
	}
}

func TestSigstoreAcceptsTheEnvelopes(t *testing.T) {
	stranger, _, _ := ed25519.GenerateKey(nil)
	eachEnvelope(t, func(envelope []byte, r effect.Record, key ed25519.PrivateKey) {
		verify := func(key ed25519.PublicKey) error {
			verifier := dsse.WrapVerifier(must(signature.LoadED25519Verifier(key)), dsse.WithExpectedPayloadType(in_toto.PayloadType))
			return verifier.VerifySignature(bytes.NewReader(envelope), nil)
		}
		if err := verify(key.Public().(ed25519.PublicKey)); err != nil || verify(stranger) == nil {
			t.Errorf("%s: %v, or another key passed", r.Phase, err)
		}
	})
}

// in_toto.LoadMetadata takes only links and layouts, so an attestation goes
// through the library's statement type and its signature check.
func TestInTotoAcceptsTheEnvelopes(t *testing.T) {
	eachEnvelope(t, func(envelope []byte, r effect.Record, key ed25519.PrivateKey) {
		var e struct {
			PayloadType string
			Payload     []byte
			Signatures  []struct{ Sig []byte }
		}
		var statement attestation.Statement
		if err := errors.Join(json.Unmarshal(envelope, &e), protojson.Unmarshal(e.Payload, &statement), statement.Validate()); err != nil {
			t.Fatalf("%s: %v", r.Phase, err)
		}
		if e.PayloadType != in_toto.PayloadType || statement.GetType() != in_toto.StatementInTotoV1 || statement.GetPredicate().AsMap()["effectId"] != string(r.ID) {
			t.Errorf("got %v", &statement)
		}
		inTotoKey := in_toto.Key{KeyID: "ab", KeyType: "ed25519", Scheme: "ed25519", KeyVal: in_toto.KeyVal{Public: hex.EncodeToString(key[32:]), Private: hex.EncodeToString(key)}}
		// Ed25519 is deterministic, so the envelope that in-toto builds and
		// verifies from this statement must be ours.
		var theirs in_toto.Envelope
		var decoded in_toto.Statement //nolint:staticcheck // the type that Envelope can encode
		if err := errors.Join(json.Unmarshal(e.Payload, &decoded), theirs.SetPayload(decoded), theirs.Sign(inTotoKey), theirs.VerifySignature(inTotoKey)); err != nil {
			t.Fatal(err)
		}
		if theirs.Sigs()[0].Sig != base64.StdEncoding.EncodeToString(e.Signatures[0].Sig) {
			t.Errorf("%s: in-toto signs other bytes", r.Phase)
		}
	})
}

func TestABundleIsCheckedWithNoLedger(t *testing.T) {
	s := newSample(t)
	want := must(s.Lookup(t.Context(), s.completed))
	data := s.export(s.completed)
	_, err := intoto.Export(t.Context(), s.Ledger, effect.ID("eff1_"+strings.Repeat("a", 52)))
	if !errors.Is(err, effect.ErrAbsent) {
		t.Errorf("an unknown ID: %v", err)
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	b := must(intoto.Check(strings.NewReader("\uFEFF"+strings.ReplaceAll(string(data), "\n", "\r\n")+"\r\n"), "sha256:other", s.first))
	if b.ID != want.ID || b.Outcome != effect.PhaseCompleted || !slices.EqualFunc(b.Records, want.Records, func(a, b effect.Record) bool { return bytes.Equal(a.Line, b.Line) }) {
		t.Errorf("got %+v", b)
	}
	if _, err := intoto.Check(bytes.NewReader(data)); !errors.Is(err, effect.ErrInvalid) {
		t.Errorf("with no trusted key: %v", err)
	}
	if _, err := intoto.Check(bytes.NewReader(data), b.Keyring.Keys[1].ID); !errors.Is(err, effect.ErrIntegrity) {
		t.Errorf("with another first key: %v", err)
	}
}

type document struct {
	Schema   string            `json:"schema"`
	EffectID effect.ID         `json:"effectId"`
	Keyring  json.RawMessage   `json:"keyring"`
	Records  []json.RawMessage `json:"records"`
}

func TestAnEditedBundleFails(t *testing.T) {
	s := newSample(t)
	parse := func(id effect.ID) (d document) {
		must(0, json.Unmarshal(s.export(id), &d))
		return d
	}
	// flip changes the character at offset past the first occurrence of after.
	flip := func(text json.RawMessage, after string, offset int) {
		i := bytes.Index(text, []byte(after)) + len(after) + offset
		text[i] = "ab"[bytes.Count(text[i:i+1], []byte("a"))]
	}
	other := parse(s.failed)
	for name, edit := range map[string]func(*document){
		"no records":       func(d *document) { d.Records = []json.RawMessage{} },
		"no intent":        func(d *document) { d.Records = d.Records[1:] },
		"a repeat":         func(d *document) { d.Records = append(d.Records, d.Records[1]) },
		"another's record": func(d *document) { d.Records = append(d.Records[:1], other.Records[1]) },
		"another ID":       func(d *document) { d.EffectID = other.EffectID },
		"payload":          func(d *document) { flip(d.Records[1], `"payload": "`, 300) },
		"signature":        func(d *document) { flip(d.Records[1], `"sig": "`, 3) },
		"hash":             func(d *document) { flip(d.Records[1], `"recordHash": "sha256:`, 3) },
		"key ID":           func(d *document) { flip(d.Records[1], `"keyids": [`, 30) },
		"rotation":         func(d *document) { flip(d.Keyring, `"sig": "`, 3) },
	} {
		d := parse(s.completed)
		edit(&d)
		if _, err := intoto.Check(bytes.NewReader(must(json.Marshal(d))), s.first); !errors.Is(err, effect.ErrIntegrity) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte(" "), len(p))), nil }

func TestWhatIsNoBundleIsInvalid(t *testing.T) {
	for _, r := range []io.Reader{strings.NewReader(""), strings.NewReader("canary"), strings.NewReader(`{"schema":"canary"}`), spaces{}} {
		if _, err := intoto.Check(r, "sha256:any"); !errors.Is(err, effect.ErrInvalid) || strings.Contains(err.Error(), "canary") {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzCheck(f *testing.F) {
	s := newSample(f)
	f.Add(s.export(s.completed))
	f.Add(s.export(s.failed))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := intoto.Check(bytes.NewReader(data), s.first)
		if err == nil && b.ID != s.completed && b.ID != s.failed || err != nil && errors.Is(err, effect.ErrInvalid) == errors.Is(err, effect.ErrIntegrity) {
			t.Errorf("got %s, %v", b.ID, err)
		}
	})
}

// BenchmarkCheck compares a whole check with sigstore's check of the signatures alone.
func BenchmarkCheck(b *testing.B) {
	for _, records := range []int{3, 300} {
		b.Run(fmt.Sprint(records), func(b *testing.B) {
			s := newSample(b)
			for range records - 3 {
				must(s.Reconcile(b.Context(), s.completed))
			}
			data := s.export(s.completed)
			var ours, theirs time.Duration
			for b.Loop() {
				start := time.Now()
				bundle := must(intoto.Check(bytes.NewReader(data), s.first))
				ours, start = ours+time.Since(start), time.Now()
				for i, r := range bundle.Records {
					verifier := dsse.WrapVerifier(must(signature.LoadED25519Verifier(s.keys[r.KeyID].Public().(ed25519.PublicKey))))
					must(0, verifier.VerifySignature(bytes.NewReader(bundle.Envelopes[i]), nil))
				}
				theirs += time.Since(start)
			}
			b.ReportMetric(theirs.Seconds()/ours.Seconds(), "of-sigstore")
		})
	}
}

func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	l := must(effect.Open(filepath.Join(dir, "ledger"), effect.Config{
		Scope: effect.Scope{Project: "shop"}, Key: effect.KeyFile(filepath.Join(dir, "key")), Create: true,
		Verifiers: []effect.EffectVerifier{effect.Acknowledged("x.shop.refund")},
	}))
	defer l.Close()
	spec := effect.Spec{Kind: "x.shop.refund", Target: "x-shop:order/42", Payload: []byte("19.99")}
	receipt := must(l.Do(ctx, spec, func(context.Context, effect.ID) error { return nil }))

	// The auditor is given this once, when the ledger is made.
	firstKey := must(l.Keyring(ctx)).Keys[0].ID

	data := must(intoto.Export(ctx, l, receipt.ID))
	bundle := must(intoto.Check(bytes.NewReader(data), firstKey))
	fmt.Println(bundle.Records[0].Target, bundle.Outcome)
	// Output: x-shop:order/42 completed
}
