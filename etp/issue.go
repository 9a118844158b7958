package etp

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/canon"
)

// propose makes the action's next transaction. last is the one before, if any. If
// a person has said no to the request, it returns that transaction instead.
func (c *call) propose(ctx context.Context, last *chain) (*chain, error) {
	switch {
	case !c.proposes:
		return nil, denied("missing_grant", "the action has not been proposed")
	case c.stale != nil:
		return nil, c.stale
	case ctx.Err() != nil:
		return nil, cancelled(ctx)
	}
	if last != nil {
		// A person rules only on the newest transaction, so begin sees any later no.
		refused, err := read(context.WithoutCancel(ctx), c.store, func(db *conn) (*chain, error) {
			return db.chain(selectByName, "refusal "+refusalID(c.name, c.request, c.taskID))
		})
		if refused != nil || err != nil {
			return refused, err
		}
	}
	t := c.task
	ch := &chain{
		walk: walk{Bundle: &Bundle{Commitment: t.Commitment}}, progress: progress{Key: c.Key, Request: c.request},
		action: c.name, taskID: c.taskID, generation: 1, epochs: t.epochs(),
	}
	if last != nil {
		ch.generation = last.generation + 1
	}
	ch.Proposal = Proposal{
		ID: c.name + "-" + strconv.FormatInt(ch.generation, 10), CommitmentHash: t.Hash(),
		CreatedAtMS: max(c.now, t.CreatedAtMS), ExpiresAtMS: t.ExpiresAtMS,
	}
	grantID, err := c.unusedID(ctx, ch, last)
	if err != nil {
		return nil, err
	}
	e, err := c.Prepare(ctx, grantID)
	if err != nil {
		return nil, ownOr(err, unobserved())
	}
	// From here on the bytes are the gate's own: what is judged is what is sent.
	e.GrantID, e.Profile, e.Body = grantID, c.Profile.Name(), bytes.Clone(e.Body)
	if err := e.canonicalize(); err != nil {
		return nil, err
	}
	e.bind(&ch.Proposal)
	if err := cmp.Or(validateEffect(c.Profile, e), validate(&ch.Proposal)); err != nil {
		return nil, err
	}
	if err := c.decide(ctx, ch, e); err != nil {
		return nil, err
	}
	if ch.Decision.Outcome == Allow {
		if err := c.grant(ch); err != nil {
			return nil, err
		}
	}
	if err := c.store.write(ctx, func(db *conn) error { return db.begin(ch, e) }); err != nil {
		return nil, err
	}
	c.owned, c.proposed = ch.id(), e
	return ch, nil
}

func cancelled(ctx context.Context) error {
	return notNow("cancelled", "the context ended, and nothing was sent").from(ctx.Err())
}

func unobserved() *Error {
	return notNow("pre_state_unavailable", "the target could not be read, and nothing was sent")
}

func validateEffect(p Profile, e Effect) error {
	if err := p.Validate(e); err != nil {
		return ownOr(err, newError(effect.ErrInvalid, "invalid_effect", "the profile refused the effect"))
	}
	return nil
}

// decide asks the evaluator, and verifies the chain with its decision.
func (c *call) decide(ctx context.Context, ch *chain, e Effect) (err error) {
	v := Verdict{Outcome: Deny, Reasons: []string{"task.out-of-scope"}}
	if c.task.permits(e.Operation) {
		if v, err = c.cfg.Evaluator.Evaluate(ctx, Request{c.task.Task, c.Key, ch.Proposal, e.clone()}); err != nil {
			return notNow("evaluator_failed", "the evaluator gave no verdict, and nothing was sent").from(err)
		}
	}
	reasons := slices.Compact(slices.Sorted(slices.Values(v.Reasons)))
	if len(reasons) == 0 {
		reasons = []string{"policy." + string(v.Outcome)}
	}
	// An evaluator may be slow, and the grant's window starts when it is done.
	if ch.now, err = c.store.now(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	proposalHash := ch.Proposal.Hash()
	document, err := Canonical(map[string]any{"ruling": string(v.Outcome), "about": proposalHash, "evidence": v.Evidence})
	switch {
	case err != nil:
		return err
	case len(document) > MaxSize:
		return invalid("transport_limit", "the verdict's evidence is larger than 1 MiB")
	case ch.now >= ch.Proposal.ExpiresAtMS:
		return denied("task_expired", "the task has expired; commit it again")
	case ctx.Err() != nil:
		return cancelled(ctx)
	}
	ch.Decision = Decision{
		ID: newID(), ProposalHash: proposalHash, Outcome: v.Outcome, EvidenceHashes: []string{ch.keep(document)}, ReasonCodes: reasons,
		DecidedAtMS: max(ch.now, ch.Proposal.CreatedAtMS), ExpiresAtMS: ch.Proposal.ExpiresAtMS,
	}
	return ch.verify()
}

// grant adds a grant to a chain, which confers nothing until it is stored.
func (g *Gate) grant(ch *chain) error {
	id, err := g.ledger.ID(ch.spec())
	if err != nil {
		return ledgerError(err)
	}
	start := max(ch.now, ch.Decision.DecidedAtMS)
	ch.Grant = &Grant{
		ID: string(id), ProposalHash: ch.ProposalHash, DecisionHash: ch.DecisionHash, Audience: g.cfg.Audience, Nonce: newID(), Uses: 1,
		NotBeforeMS: start, ExpiresAtMS: min(start+g.cfg.GrantLifetime.Milliseconds(), ch.Decision.ExpiresAtMS),
	}
	if err := ch.granted(); err != nil || g.cfg.Signer == nil {
		return err
	}
	ch.Statement, err = g.cfg.Signer.sign(ch)
	return err
}

// begin stores a new transaction and its grant, if its action's last one still
// provably has no effect. This is what keeps an action from happening twice.
func (c *conn) begin(ch *chain, e Effect) error {
	last, err := c.chain(selectLatest, ch.action)
	switch {
	case err != nil:
		return err
	case last == nil && ch.generation != 1:
		return errMoved
	case last != nil && (last.generation+1 != ch.generation || !last.state().clear() || last.Contradicted || last.refuses(ch.Request, ch.taskID)):
		return errMoved
	}
	if ch.Grant != nil {
		if err := c.mayGrant(ch); err != nil {
			return err
		}
		c.noteGrant(ch)
	}
	if last != nil && last.state() == Withdrawn {
		c.save(last)
	}
	c.insert(ch)
	c.exec(insertEffect, ch.id(), []byte(e.Arguments), []byte(e.PreState), []byte(e.ResourceClaim), []byte(e.ExpectedEffect), e.Body)
	return nil
}

// refuses reports that a person has said no to this very request.
func (ch *chain) refuses(request, taskID string) bool {
	return (ch.Revoked || ch.Reviewed && ch.Decision.Outcome == Deny) && ch.Request == request && ch.taskID == taskID
}

func refusalID(action, request, taskID string) string {
	return canon.Digest([]byte(action + "\n" + request + "\n" + taskID))
}

// noteRefusal keeps a person's no in force when other requests have used the key since.
func (c *conn) noteRefusal(ch *chain) {
	c.take("refusal", refusalID(ch.action, ch.Request, ch.taskID), ch)
}

// grantApproved issues the grant of a transaction that a person has approved.
func (c *call) grantApproved(ctx context.Context, approved *chain) (*chain, error) {
	if ctx.Err() != nil {
		return nil, cancelled(ctx)
	}
	draft, bundle := *approved, *approved.Bundle
	draft.Bundle = &bundle
	if err := c.grant(&draft); err != nil {
		return nil, err
	}
	return c.store.update(ctx, draft.id(), func(db *conn, ch *chain) error {
		if ch.state() != Approved {
			return errMoved
		}
		ch.Grant, ch.Statement = draft.Grant, draft.Statement
		if err := cmp.Or(ch.granted(), db.mayGrant(ch)); err != nil {
			return err
		}
		db.noteGrant(ch)
		db.save(ch)
		return nil
	})
}
