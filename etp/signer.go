package etp

import (
	"cmp"
	"context"
	"crypto"

	"github.com/effect-ledger/effect"
)

// GrantRole is the role in which a gate signs grants. An [Authority] must list it.
const GrantRole = "execution_authorizer"

// A Signer vouches for the grants of an issuer, to executors that do not trust
// all who can write to the store.
type Signer struct {
	Issuer, KeyID string
	// Key is an Ed25519 key.
	Key            crypto.Signer
	AuthorityEpoch int64
}

func (s *Signer) sign(ch *chain) ([]byte, error) {
	g := ch.Grant
	return SignStatement(Statement{
		ID: newID(), Issuer: s.Issuer, KeyID: s.KeyID, Audience: g.Audience, Role: GrantRole,
		RecordProfile: CoreProfile, RecordKind: "execution_grant", RecordDigest: ch.GrantHash, RecordVersion: 1,
		IssuedAtMS: g.NotBeforeMS, NotBeforeMS: g.NotBeforeMS, ExpiresAtMS: g.ExpiresAtMS,
		AuthorityEpoch: s.AuthorityEpoch, ConfigurationEpoch: ch.Commitment.ConfigurationEpoch,
	}, s.Key)
}

// checkSigner verifies the grant's statement under the authority as it is now.
// The statement names its issuer and key, so two checks pass only for one signer.
func (g *Gate) checkSigner(ctx context.Context, ch *chain) error {
	if g.cfg.Authority == nil {
		return nil
	}
	a, err := g.cfg.Authority(ctx)
	if err != nil {
		return newError(effect.ErrUnavailable, "authority_unavailable", "the authority could not be read, and nothing was sent").from(err)
	}
	now, err := g.store.now(ctx)
	if err := cmp.Or(err, firstUnmet(denied,
		requirement{ch.Statement != nil, "missing_statement", "the grant is not signed; give its issuer a Config.Signer"},
		requirement{a.ConfigurationEpoch == ch.Commitment.ConfigurationEpoch, "configuration_epoch_mismatch", "the authority and the task are of different configuration epochs"},
	)); err != nil {
		return err
	}
	a.ObservedAtMS = cmp.Or(a.ObservedAtMS, now)
	_, err = CheckStatement(ch.Statement, a, Expectation{
		Role: GrantRole, Audience: g.cfg.Audience, RecordProfile: CoreProfile, RecordKind: "execution_grant", RecordDigest: ch.GrantHash, RecordVersion: 1,
		NowMS: now, MaxAgeMS: maxSnapshotAge,
	})
	return err
}
