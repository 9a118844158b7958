package etp

import "context"

// An Evaluator decides on one exact proposal. An error refuses it for now.
type Evaluator interface {
	Evaluate(ctx context.Context, req Request) (Verdict, error)
}

// EvaluatorFunc makes an [Evaluator] of a function.
type EvaluatorFunc func(ctx context.Context, req Request) (Verdict, error)

// Evaluate calls f.
func (f EvaluatorFunc) Evaluate(ctx context.Context, req Request) (Verdict, error) {
	return f(ctx, req)
}

// A Request is a proposal with its documents. Only Task can be trusted: the rest
// is the agent's. For an action from [Func], Body is the arguments as JSON.
type Request struct {
	Task     Task
	Key      string
	Proposal Proposal
	Effect
}

// A Verdict is an evaluator's answer. The zero value allows nothing.
type Verdict struct {
	Outcome Outcome
	// Reasons are codes such as refund.over-limit. The default is policy. and the
	// outcome.
	Reasons []string
	// Evidence is what the verdict rests on, such as the policy's version. It must
	// suit [Canonical].
	Evidence map[string]any
}
