package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/go-git/go-git/v5/plumbing"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/gitcmd"
)

// A signature is one of the contract's signature statuses.
type signature string

const (
	unchecked    signature = "unchecked"
	good         signature = "good"
	unsigned     signature = "unsigned"
	bad          signature = "bad"
	unverifiable signature = "unverifiable"
	expired      signature = "expired"
	revoked      signature = "revoked"
)

// foundIfSigned says present, unless a signature is required and is not good.
func (v *view) foundIfSigned(ctx context.Context, o object, required bool, reason effect.Reason, evidence map[string]any) (obs effect.Observation, err error) {
	status := unchecked
	if required {
		if status, err = v.signature(ctx, o); err != nil {
			return obs, err
		}
	}
	evidence["signature"], evidence["signatureRequired"] = string(status), required
	switch status {
	case good, unchecked:
		obs = effect.Found(reason, evidence)
		obs.Value = o.id
		return obs, nil
	case unverifiable:
		return effect.Undetermined(effect.ContainerUnreadable, evidence), nil
	default:
		return effect.Undetermined(effect.EvidenceConflict, evidence), nil
	}
}

var armor = regexp.MustCompile(`(?m)^-----BEGIN (?:PGP SIGNATURE|PGP MESSAGE|SSH SIGNATURE|SIGNED MESSAGE)-----`)

func (v *view) signature(ctx context.Context, o object) (signature, error) {
	// Whether it is signed is read from the object: git says "no signature" of
	// an SSH signature that it has no list of signers for.
	first := armor.FindString(o.message())
	if o.kind == plumbing.CommitObject {
		first = strings.Join(append(o.headers("gpgsig"), o.headers("gpgsig-sha256")...), "")
	}
	switch pinned := v.repo.OpenPGPKeys != ""; {
	case first == "":
		return unsigned, nil
	case pinned && strings.HasPrefix(first, "-----BEGIN PGP") && len(o.id) == 2*len(plumbing.ZeroHash):
		return checkOpenPGP(o, strings.TrimPrefix(v.repo.OpenPGPKeys, "\uFEFF"))
	case pinned:
		return unverifiable, nil
	}
	status, err := v.verifyWithGit(ctx, o)
	if status == unverifiable && strings.HasPrefix(first, "-----BEGIN SSH") {
		// ssh-keygen does not say that a key is revoked; it only fails.
		if without, _ := v.verifyWithGit(ctx, o, "-c", "gpg.ssh.revocationFile="+os.DevNull); without == good {
			return revoked, nil
		}
	}
	return status, err
}

func (v *view) verifyWithGit(ctx context.Context, o object, options ...string) (signature, error) {
	_, report, err := v.git.Output(ctx, "", append(options, "verify-"+o.kind.String(), "--raw", o.id)...)
	if _, ran := errors.AsType[*gitcmd.Error](err); err != nil && !ran {
		return "", err
	}
	return readReport(report, err == nil), nil
}

// What gpg writes as status lines, and ssh-keygen as text, gravest first.
var complaints = []struct {
	status  signature
	pattern *regexp.Regexp
}{
	{bad, regexp.MustCompile(`(?m)^\[GNUPG:\] BADSIG |^Signature verification failed`)},
	{revoked, regexp.MustCompile(`(?m)^\[GNUPG:\] REVKEYSIG `)},
	{expired, regexp.MustCompile(`(?m)^\[GNUPG:\] EXP(KEY)?SIG |: key has expired`)},
}

// git passes a GPG key that is merely in the keyring, so its exit code is not enough.
var trusted = regexp.MustCompile(`(?m)^\[GNUPG:\] TRUST_(MARGINAL|FULLY|ULTIMATE)\b|\AGood "git" signature for `)

func readReport(report string, passed bool) signature {
	for _, c := range complaints {
		// ssh-keygen also complains of the signer's older, expired entries.
		if c.pattern.MatchString(report) && (!passed || strings.Contains(report, "[GNUPG:] ")) {
			return c.status
		}
	}
	if passed && trusted.MatchString(report) {
		return good
	}
	return unverifiable
}

func checkOpenPGP(o object, keys string) (signature, error) {
	if _, err := openpgp.ReadArmoredKeyRing(strings.NewReader(keys)); err != nil {
		return "", fmt.Errorf("reading Repo.OpenPGPKeys: %w", err)
	}
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(o.kind)
	_, _ = encoded.Write([]byte(o.text)) // it only appends
	var signed interface {
		Decode(plumbing.EncodedObject) error
		Verify(keys string) (*openpgp.Entity, error)
	} = &gitobject.Tag{}
	if o.kind == plumbing.CommitObject {
		signed = &gitobject.Commit{}
	}
	if err := signed.Decode(encoded); err != nil {
		return "", err
	}
	switch _, err := signed.Verify(keys); {
	case err == nil:
		return good, nil
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return unverifiable, nil
	case errors.Is(err, pgperrors.ErrKeyRevoked):
		return revoked, nil
	case errors.Is(err, pgperrors.ErrKeyExpired), errors.Is(err, pgperrors.ErrSignatureExpired):
		return expired, nil
	}
	return bad, nil
}
