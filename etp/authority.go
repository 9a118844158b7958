package etp

import (
	"crypto/ed25519"
	"slices"

	"filippo.io/edwards25519"
)

// An Authority is what the host trusts about one signing key at one moment. It
// comes from the host's configuration: an envelope never picks its own key.
type Authority struct {
	Issuer, KeyID    string
	PublicKey        ed25519.PublicKey
	Roles, Audiences []string
	// The key is good from KeyValidFromMS, up to but not including
	// KeyValidUntilMS and RevokedAtMS.
	KeyValidFromMS, KeyValidUntilMS    int64
	RevokedAtMS                        *int64
	AuthorityEpoch, ConfigurationEpoch int64
	ObservedAtMS                       int64
}

// An Expectation is what a statement must say, and when it is being read.
type Expectation struct {
	Role, Audience                          string
	RecordProfile, RecordKind, RecordDigest string
	RecordVersion                           int64
	// MaxAgeMS bounds the age of the Authority, and is at most 300,000.
	NowMS, MaxAgeMS int64
}

// A requirement is one of an ordered list, whose first failure gives the code.
type requirement struct {
	met           bool
	code, message string
}

func firstUnmet(class func(code, format string, args ...any) error, list ...requirement) error {
	for _, r := range list {
		if !r.met {
			return class(r.code, "%s", r.message)
		}
	}
	return nil
}

// strongKey refuses the keys of small order, under which one signature fits
// many messages. [ed25519.Verify] takes them.
func strongKey(key ed25519.PublicKey) bool {
	p, err := new(edwards25519.Point).SetBytes(key)
	return err == nil && p.MultByCofactor(p).Equal(edwards25519.NewIdentityPoint()) == 0
}

// CheckStatement verifies an envelope from [SignStatement]. The same envelope
// passes many times: only a grant's claim stops a replay.
func CheckStatement(envelope []byte, a Authority, want Expectation) (Statement, error) {
	if err := firstUnmet(invalid,
		requirement{want.MaxAgeMS <= maxWindow, "snapshot_age_policy_too_permissive", "an authority snapshot may be at most five minutes old"},
		requirement{len(a.Roles) > 0 && len(a.Audiences) > 0, "empty_authorization_set", "the authority has no role or no audience"},
		requirement{a.KeyValidFromMS < a.KeyValidUntilMS, "invalid_key_validity_interval", "the authority's key does not expire after it starts"},
		requirement{strongKey(a.PublicKey), "invalid_public_key", "the authority's key is not a sound Ed25519 key"},
	); err != nil {
		return Statement{}, err
	}
	e, s, err := openEnvelope(envelope)
	if err != nil {
		return Statement{}, err
	}
	now := want.NowMS
	if err := firstUnmet(denied, []requirement{
		{s.Issuer == a.Issuer, "issuer_mismatch", "the statement is from another issuer"},
		{s.KeyID == a.KeyID, "key_id_mismatch", "the statement names another key"},
		{ed25519.Verify(a.PublicKey, s.signed(e.Payload), e.Signature), "invalid_signature", "the signature is not the trusted key's"},
		{a.ObservedAtMS <= now, "snapshot_from_future", "the authority snapshot is from the future"},
		{now-a.ObservedAtMS <= want.MaxAgeMS, "stale_snapshot", "the authority snapshot is too old"},
		{a.ObservedAtMS >= s.IssuedAtMS, "snapshot_predates_statement", "the authority snapshot is older than the statement"},
		{now >= s.NotBeforeMS, "assertion_not_yet_valid", "the statement is not valid yet"},
		{now < s.ExpiresAtMS, "assertion_expired", "the statement has expired"},
		{now >= a.KeyValidFromMS, "key_not_yet_valid", "the key is not valid yet"},
		{now < a.KeyValidUntilMS, "key_expired", "the key has expired"},
		{s.IssuedAtMS >= a.KeyValidFromMS, "key_not_valid_at_issuance", "the statement is older than the key"},
		{a.RevokedAtMS == nil || *a.RevokedAtMS > now, "key_revoked", "the key is revoked"},
		{s.AuthorityEpoch == a.AuthorityEpoch, "authority_epoch_mismatch", "the statement is of another authority epoch"},
		{s.ConfigurationEpoch == a.ConfigurationEpoch, "configuration_epoch_mismatch", "the statement is of another configuration epoch"},
		{s.Role == want.Role, "role_mismatch", "the statement is made in another role"},
		{slices.Contains(a.Roles, s.Role), "role_not_authorized", "the key does not hold that role"},
		{s.Audience == want.Audience, "audience_mismatch", "the statement is for another audience"},
		{slices.Contains(a.Audiences, s.Audience), "audience_not_authorized", "the key may not address that audience"},
		{s.RecordProfile == want.RecordProfile, "record_profile_mismatch", "the statement is about another profile"},
		{s.RecordVersion == want.RecordVersion, "record_version_mismatch", "the statement is about another record version"},
		{s.RecordKind == want.RecordKind, "record_kind_mismatch", "the statement is about another kind of record"},
		{s.RecordDigest == want.RecordDigest, "record_digest_mismatch", "the statement is about another record"},
	}...); err != nil {
		return Statement{}, err
	}
	return *s, nil
}
