package etpcmd

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/effect-ledger/effect/etp"
)

// A heading is a transaction in a list.
type heading struct {
	ID        string    `json:"proposal_id"`
	GrantID   string    `json:"grant_id,omitempty"`
	State     etp.State `json:"state"`
	Task      string    `json:"task_id"`
	Principal string    `json:"principal"`
	Key       string    `json:"key"`
	Operation string    `json:"operation"`
	Target    string    `json:"target"`
	Reasons   []string  `json:"reason_codes"`
	Proposed  string    `json:"proposed_at"`
	Expires   string    `json:"expires_at"`
}

func headingOf(t etp.Transaction) heading {
	stamp := func(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z") }
	b := t.Bundle
	return heading{
		b.Proposal.ID, t.Effect.GrantID, t.State, t.Task.ID, b.Commitment.Principal, t.Key, b.Proposal.Operation, b.Proposal.Target,
		b.Decision.ReasonCodes, stamp(b.Proposal.CreatedAtMS), stamp(b.Proposal.ExpiresAtMS),
	}
}

// line has the target last, since it is the agent's text.
func (h heading) line() string {
	return fmt.Sprintf("%s  %s  %s  %s  %s", h.ID, h.State, strings.Join(h.Reasons, ","), h.Operation, h.Target)
}

func listCommand(short string, states ...etp.State) *cobra.Command {
	var named []string
	cmd := storeCommand("list", short, func(cmd *cobra.Command, store *etp.Store, _ []string) (answer, error) {
		for _, state := range named {
			states = append(states, etp.State(state))
		}
		headings := []heading{}
		for t, err := range store.List(cmd.Context(), states...) {
			if err != nil {
				return answer{}, err
			}
			headings = append(headings, headingOf(t))
		}
		slices.SortStableFunc(headings, func(a, b heading) int { return cmp.Compare(a.Proposed, b.Proposed) })
		a := answer{json: map[string]any{"transactions": headings}}
		for _, h := range headings {
			a.text = append(a.text, h.line())
		}
		if len(headings) == 0 {
			a.text = []string{"none"}
		}
		return a, nil
	})
	if len(states) == 0 {
		cmd.Flags().StringSliceVar(&named, "state", nil, "list those in these `states` instead, such as unknown,succeeded")
	}
	return cmd
}

// transactionCommand is storeCommand for the transaction that its argument names.
func transactionCommand(name, short string, run func(ctx context.Context, store *etp.Store, t etp.Transaction) (answer, error)) *cobra.Command {
	cmd := storeCommand(name+" ID", short, func(cmd *cobra.Command, store *etp.Store, args []string) (answer, error) {
		t, err := store.Lookup(cmd.Context(), args[0])
		if err != nil {
			return answer{}, err
		}
		return run(cmd.Context(), store, t)
	})
	cmd.Long = short + ".\nID is a proposal's, or a grant's, which is the effect's ID in the ledger."
	return cmd
}

func showCommand() *cobra.Command {
	return transactionCommand("show", "Print a transaction with its task and all that it would send", func(_ context.Context, _ *etp.Store, t etp.Transaction) (answer, error) {
		h, e := headingOf(t), t.Effect
		documents := map[string]json.RawMessage{"arguments": e.Arguments, "pre_state": e.PreState, "resource_claim": e.ResourceClaim, "expected_effect": e.ExpectedEffect}
		shown := struct {
			heading
			Objective   string                     `json:"objective"`
			Constraints map[string]any             `json:"constraints"`
			Documents   map[string]json.RawMessage `json:"documents"`
			Body        string                     `json:"body,omitempty"`
			BodyBase64  string                     `json:"body_base64,omitempty"`
			Evidence    map[string]string          `json:"evidence"`
			Bundle      etp.Bundle                 `json:"bundle"`
		}{h, t.Task.Objective, t.Task.Constraints, documents, string(e.Body), "", t.Evidence, t.Bundle}
		if !utf8.Valid(e.Body) {
			shown.Body, shown.BodyBase64 = "", base64.StdEncoding.EncodeToString(e.Body)
		}
		constraints, err := etp.Canonical(t.Task.Constraints)
		a := answer{json: shown}
		for _, row := range [][2]string{
			{"proposal", h.ID}, {"grant", h.GrantID}, {"state", string(h.State)}, {"reasons", strings.Join(h.Reasons, ", ")},
			{"proposed", h.Proposed}, {"expires", h.Expires},
			{"task", h.Task}, {"principal", h.Principal}, {"objective", t.Task.Objective}, {"constraints", string(constraints)},
			{"key", h.Key}, {"operation", h.Operation}, {"target", h.Target}, {"body", shown.Body}, {"body (base64)", shown.BodyBase64},
			{"arguments", string(e.Arguments)}, {"pre-state", string(e.PreState)}, {"resource claim", string(e.ResourceClaim)}, {"expected", string(e.ExpectedEffect)},
		} {
			if row[1] != "" && (row[1] != "{}" || row[0] == "body") {
				a.row(row[0], row[1])
			}
		}
		for _, digest := range slices.Sorted(maps.Keys(t.Evidence)) {
			a.row("evidence", t.Evidence[digest])
		}
		return a, err
	})
}

func exportCommand() *cobra.Command {
	return transactionCommand("export", "Print a transaction's bundle, for any ETP verifier", func(_ context.Context, _ *etp.Store, t etp.Transaction) (answer, error) {
		return answer{json: t.Bundle}, nil
	})
}

func rulingCommand(name, short string, rule func(store *etp.Store, ctx context.Context, proposalID string, r etp.Ruling) error) *cobra.Command {
	var r etp.Ruling
	cmd := transactionCommand(name, short, func(ctx context.Context, store *etp.Store, t etp.Transaction) (answer, error) {
		if r.By, r.Reason = strings.TrimSpace(r.By), strings.Join(strings.Fields(r.Reason), " "); r.By == "" || r.Reason == "" {
			return answer{}, usage("say who decides with --by, and why with --reason")
		}
		if err := rule(store, ctx, t.Bundle.Proposal.ID, r); err != nil {
			return answer{}, err
		}
		t, err := store.Lookup(ctx, t.Bundle.Proposal.ID)
		h := headingOf(t)
		return answer{h, []string{h.line()}}, err
	})
	cmd.Flags().StringVar(&r.By, "by", "", "`who` decides (required)")
	cmd.Flags().StringVar(&r.Reason, "reason", "", "`why` (required)")
	return cmd
}

func resolveCommand() *cobra.Command {
	var outcome string
	cmd := rulingCommand("resolve", "Record what became of a transaction whose outcome is unknown", func(store *etp.Store, ctx context.Context, id string, r etp.Ruling) error {
		if outcome == "" {
			return usage("give the outcome with --as")
		}
		return store.Resolve(ctx, id, etp.State(outcome), r)
	})
	cmd.Flags().StringVar(&outcome, "as", "", "the `outcome`: effect_confirmed, no_effect_confirmed (the action may run again), compensated, partial_effect or still_unknown")
	return cmd
}
