package etp_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/effect-ledger/effect/etp"
)

// FuzzParseJSON holds the parser to encoding/json: it takes no more, and means the same.
func FuzzParseJSON(f *testing.F) {
	for _, seed := range inputs {
		if len(seed) < 1000 {
			f.Add([]byte(seed))
		}
	}
	f.Add([]byte(` {"a":[1,-2,true,null,"\ud83d\ude00\u00e9\/"],"":{}} `))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := etp.ParseJSON(data)
		if err != nil {
			if etp.Code(err) == "" || etp.Code(err) == "invalid_json" && json.Valid(data) && !bytes.Contains(data, []byte(`\u`)) {
				t.Fatal(err)
			}
			return
		}
		canonical := must(etp.Canonical(v))
		var before, after any
		ok(t, json.Unmarshal(data, &before))
		ok(t, json.Unmarshal(canonical, &after))
		if !reflect.DeepEqual(before, after) || !reflect.DeepEqual(v, must(etp.ParseJSON(canonical))) {
			t.Fatalf("%q became %q", data, canonical)
		}
	})
}

func FuzzVerify(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/bundle.json")))
	f.Add([]byte(`{"commitment":{},"proposal":null,"decision":[],"reconciliations":[null]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, summary, err := etp.Verify(data)
		if err != nil {
			if etp.Code(err) == "" {
				t.Fatal(err)
			}
			return
		}
		_, again, err := etp.Verify(must(b.MarshalJSON()))
		if err != nil || !reflect.DeepEqual(summary, again) || !reflect.DeepEqual(summary, must(b.Verify())) {
			t.Fatalf("%+v became %+v, %v", summary, again, err)
		}
	})
}

// FuzzCheckStatement requires that a statement has one envelope.
func FuzzCheckStatement(f *testing.F) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	s := etp.Statement{
		ID: "s", Issuer: "i", KeyID: "k", Audience: "a", Role: "r", RecordProfile: etp.CoreProfile, RecordKind: "execution_grant",
		RecordDigest: "sha256:" + strings.Repeat("1", 64), RecordVersion: 1, ExpiresAtMS: 1,
	}
	authority := etp.Authority{Issuer: "i", KeyID: "k", PublicKey: key.Public().(ed25519.PublicKey), Roles: []string{"r"}, Audiences: []string{"a"}, KeyValidUntilMS: 1}
	want := etp.Expectation{Role: "r", Audience: "a", RecordProfile: s.RecordProfile, RecordKind: s.RecordKind, RecordDigest: s.RecordDigest, RecordVersion: 1}
	signed := must(etp.SignStatement(s, key))
	f.Add(signed)
	f.Add(append([]byte{0xd8, 0x12}, signed[1:]...))
	f.Add([]byte("\xd2\x84\x40\xa1\x80\x01\xf6\x40"))
	f.Fuzz(func(t *testing.T, envelope []byte) {
		if _, err := etp.CheckStatement(envelope, authority, want); (err == nil) != bytes.Equal(envelope, signed) || err != nil && etp.Code(err) == "" {
			t.Fatal(err)
		}
	})
}
