package effect

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strconv"

	"github.com/effect-ledger/effect/internal/canon"
)

// Everything that the ledger signs is signed as DSSE does it: Ed25519 over
//
//	"DSSEv1" SP len(type) SP type SP len(payload) SP payload
//
// so that a signature of one type can never pass as another.
const (
	payloadTypeRecord     = "application/vnd.in-toto+json"
	payloadTypeRotation   = "application/vnd.aiwg.effect-key-rotation.v1+json"
	payloadTypeCheckpoint = "application/vnd.aiwg.effect-checkpoint.v1+json"
	payloadTypeSidecar    = "application/vnd.effect-ledger.sidecar.v1+json"
)

func pae(payloadType string, payload []byte) []byte {
	b := append(make([]byte, 0, len(payloadType)+len(payload)+32), "DSSEv1 "...)
	b = append(strconv.AppendInt(b, int64(len(payloadType)), 10), ' ')
	b = append(append(b, payloadType...), ' ')
	b = append(strconv.AppendInt(b, int64(len(payload)), 10), ' ')
	return append(b, payload...)
}

type signature struct {
	KeyID string `json:"keyid"`
	Sig   string `json:"sig"`
}

func (s signature) wellFormed() bool {
	sig, ok := decodeBase64(s.Sig)
	return ok && len(sig) == ed25519.SignatureSize && isDigest(s.KeyID)
}

func (s signature) verifies(key ed25519.PublicKey, message []byte) bool {
	sig, ok := decodeBase64(s.Sig)
	return ok && ed25519.Verify(key, message, sig)
}

var strictBase64 = base64.StdEncoding.Strict()

// decodeBase64 takes only the one spelling. Even Strict skips line breaks.
func decodeBase64(s string) ([]byte, bool) {
	data, err := strictBase64.DecodeString(s)
	return data, err == nil && strictBase64.EncodedLen(len(data)) == len(s)
}

// spkiPrefix starts the DER SubjectPublicKeyInfo of every Ed25519 key.
var spkiPrefix = []byte{0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00}

func spki(key ed25519.PublicKey) []byte { return slices.Concat(spkiPrefix, key) }

// A signer is a private key with its key ID.
type signer struct {
	key    crypto.Signer
	public ed25519.PublicKey
	keyID  string
}

func newSigner(key crypto.Signer) (*signer, error) {
	if private, ok := key.(ed25519.PrivateKey); key == nil || ok && len(private) != ed25519.PrivateKeySize {
		return nil, keyError("key-malformed", nil, "the key provider gave no usable key")
	}
	public, ok := key.Public().(ed25519.PublicKey)
	if !ok || len(public) != ed25519.PublicKeySize {
		return nil, keyError("key-malformed", nil, "the ledger key must be Ed25519, not %T", key.Public())
	}
	return &signer{key, public, canon.Digest(spki(public))}, nil
}

func (s *signer) sign(message []byte) (signature, error) {
	_, local := s.key.(ed25519.PrivateKey)
	var sig []byte
	var err error
	if local {
		sig, err = s.key.Sign(rand.Reader, message, crypto.Hash(0))
	} else {
		sig, err = contained(func() ([]byte, error) { return s.key.Sign(rand.Reader, message, crypto.Hash(0)) })
	}
	if err != nil {
		return signature{}, keyError("sign-failed", err, "the ledger key could not sign: %v", err)
	}
	// One bad signature from a remote signer would damage the chain for good.
	if !local && !ed25519.Verify(s.public, message, sig) {
		return signature{}, keyError("sign-failed", nil, "the signer's output is not a pure Ed25519 signature by its public key")
	}
	return signature{s.keyID, base64.StdEncoding.EncodeToString(sig)}, nil
}
