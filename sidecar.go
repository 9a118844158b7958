package effect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/effect-ledger/effect/internal/canon"
	"github.com/effect-ledger/effect/internal/store"
)

// A sidecar heads something that is kept beside an effect's records because they
// have no room for it: its result, or its expectation. The stored form is this
// header on one line, and then the JSON. The ledger key signs the header with
// its signature empty, and the header names the effect and the JSON's digest.
type sidecar struct {
	Version  int         `json:"v"`
	Class    store.Class `json:"class"`
	Effect   ID          `json:"effectId"`
	Digest   string      `json:"digest"`
	Dispatch int         `json:"dispatch"`
	// FromFn tells fn's own value from a verifier's or an operator's.
	FromFn bool `json:"fromFn"`
	signature
}

func (h sidecar) signed() []byte {
	h.signature = signature{}
	header, _ := json.Marshal(h) // plain strings and numbers
	return pae(payloadTypeSidecar, header)
}

// sidecarKey tries the keyring that was seen last: a sidecar has no time, and any
// key of the ledger may sign it. Rotations may have left no provider with that key.
func (l *Ledger) sidecarKey(ctx context.Context) (*signer, error) {
	for keyring := l.keys.ring.Load().data; ; {
		key, _, err := l.keys.signing(keyring, l.now())
		if err == nil {
			return key, nil
		}
		current, readErr := l.store.Keyring(ctx)
		if readErr != nil || bytes.Equal(current, keyring) {
			return nil, err
		}
		keyring = current
	}
}

func (s *session) putSidecar(ctx context.Context, class store.Class, name string, h sidecar, data []byte) error {
	key, err := s.l.sidecarKey(ctx)
	if err != nil {
		return err
	}
	h.Version, h.Class, h.Effect, h.Digest = 1, class, s.id, canon.Digest(data)
	if h.signature, err = key.sign(h.signed()); err != nil {
		return err
	}
	header, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return s.l.store.Put(ctx, class, name, append(append(header, '\n'), data...))
}

// getSidecar returns a nil header if there is no such sidecar.
func (s *session) getSidecar(ctx context.Context, class store.Class, name string) (*sidecar, []byte, error) {
	blob, err := s.l.store.Get(ctx, class, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	line, data, _ := bytes.Cut(blob, []byte("\n"))
	damaged := store.Damaged(string(class)+"-invalid", "what is stored for this effect under %s is not what the ledger key signed", class)
	var h sidecar
	if len(line) > 1024 || json.Unmarshal(line, &h) != nil || h.Version != 1 || h.Class != class || h.Effect != s.id || h.Digest != canon.Digest(data) {
		return nil, nil, damaged
	}
	ring := s.l.keys.ring.Load().Keyring
	if ring.key(h.KeyID) == nil {
		if ring, err = s.l.keyring(ctx); err != nil {
			return nil, nil, err
		}
	}
	if key := ring.key(h.KeyID); key == nil || !h.verifies(key.PublicKey, h.signed()) {
		return nil, nil, damaged
	}
	return &h, data, nil
}

// A keptExpectation lets Recover hold an effect to what Do expected of it.
// Without it, a wrong tag or an unsigned commit would be present after a restart.
type keptExpectation struct {
	PayloadDigest string `json:"payloadDigest"`
	Expect        Expect `json:"expect"`
}

// keepExpectation runs before the intent, so that no intent is without it.
func (s *session) keepExpectation(ctx context.Context) error {
	if s.opts.expect == (Expect{}) {
		return nil
	}
	h, err := s.l.history(ctx, s.id)
	if err != nil || !h.empty() && (!h.open() || h.first().PayloadDigest != s.asked.PayloadDigest) {
		return err
	}
	data, err := json.Marshal(keptExpectation{s.asked.PayloadDigest, s.opts.expect})
	if err != nil {
		return err
	}
	return s.putSidecar(ctx, store.Expectations, store.ExpectationName(string(s.id), s.asked.PayloadDigest), sidecar{}, data)
}

// loadOpen reads the sidecars that a verifier needs.
func (s *session) loadOpen(ctx context.Context) error {
	if err := s.loadValue(ctx); err != nil || s.opts.expect != (Expect{}) {
		return err
	}
	header, data, err := s.getSidecar(ctx, store.Expectations, store.ExpectationName(string(s.id), s.first().PayloadDigest))
	if header == nil || err != nil {
		return err
	}
	var kept keptExpectation
	if err := json.Unmarshal(data, &kept); err != nil {
		return err
	}
	if kept.PayloadDigest != s.first().PayloadDigest {
		return store.Damaged("expectations-invalid", "the stored expectation is that of another payload")
	}
	s.opts.expect = kept.Expect
	return nil
}
