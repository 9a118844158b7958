package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/internal/canon"
)

// Authorize puts the tool behind a gate, so that a call runs only if the gate's
// evaluator or a person allows its exact arguments. Commit a task whose ID and
// principal are those of [WithOperation].
//
// The evaluator gets the arguments as Body, and the tool's name in lower case as
// Operation. A denial is [Denied] and a review [NeedsApproval]; the reply's Err
// then matches [etp.ErrDenied] or [etp.ErrReview] too. The verifier of a [Kind]
// goes in the gate's Config, and [With] does not apply: a grant is never replayed.
// Arguments whose names differ only in case are [Refused].
func Authorize(gate *etp.Gate) Option {
	return func(c *config) {
		c.execute = func(ctx context.Context, req request, fn func(context.Context, effect.ID) (json.RawMessage, error)) (json.RawMessage, effect.Receipt, error) {
			if gate == nil {
				return nil, effect.Receipt{}, invalid("Authorize needs a gate")
			}
			action := etp.Func(req.function(), json.RawMessage(req.arguments), func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
				id, _ := effect.Current(ctx)
				return fn(ctx, id)
			})
			action.Principal, action.Links = req.principal, req.spec.Links
			res, err := gate.Do(ctx, req.operation, action)
			return res.Value, res.Receipt, forModel(res, err)
		}
	}
}

// function describes a call to a gate, under a key that is the call's identity.
func (r request) function() etp.Function {
	identity := maps.Clone(r.spec.Context)
	delete(identity, "correction")     // the gate numbers a key's attempts itself
	data, _ := canon.Marshal(identity) // it holds only checked scalars
	operation := strings.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || strings.ContainsRune("._:/-", c) {
			return c
		}
		return '-'
	}, strings.ToLower(r.name))
	if operation[0] < 'a' {
		operation = "tool." + operation
	}
	f := etp.Function{Key: r.spec.Target + "/" + canon.Digest(data), Operation: operation, Target: r.spec.Target}
	if r.spec.Kind != DefaultKind {
		f.Verify = r.spec
	}
	return f
}

// forModel puts a gate's refusal in the terms of a [Reply].
func forModel(res etp.Result, err error) error {
	var class error
	var why string
	switch code := etp.Code(err); {
	case errors.Is(err, etp.ErrReview):
		class, why = effect.ErrInFlight, "Nothing has happened yet: a person has to approve this first. Tell the user."
	case code == "ambiguous_arguments":
		class, why = effect.ErrFailed, "Two arguments have names that differ only in case. Send one of them."
		err = errors.New(err.Error()) // it is the model's to mend, and ErrInvalid is the host's
	case code == "stale_pre_state" || code == "grant_expired":
		class, why = effect.ErrNotApplied, "The permission ran out before it was used."
	case res.State == etp.Denied && code == "denied":
		class, why = effect.ErrFailed, fmt.Sprintf("This is not allowed (%s).", strings.Join(res.Reasons, ", "))
	case errors.Is(err, etp.ErrDenied):
		class, why = effect.ErrFailed, fmt.Sprintf("This is not allowed (%s).", code)
	case errors.Is(err, effect.ErrConflict) && (res.Receipt.ID == "" || res.State == etp.Granted):
		class, why = effect.ErrFailed, "An earlier call asked for the same thing with other arguments, and has not run yet. Send those again."
	default:
		return err
	}
	if errors.Is(err, effect.ErrConflict) {
		err = errors.New(err.Error()) // a conflict would be looked up in the ledger, which has none
	}
	return fmt.Errorf("tool: %w: %w (%w)", class, Explanation(why), err)
}
