// Package dispatch carries the running dispatch from Ledger.Do to the adapters
// that fn calls, through its context.
package dispatch

import (
	"context"
	"sync/atomic"
)

// A Dispatch is one run of an effect's fn.
type Dispatch struct {
	ID string
	// Number counts the effect's dispatches from 1.
	Number int
	// AfterUncertain is set when an earlier dispatch may have taken effect.
	AfterUncertain bool
	// Deduplicates is set when the caller declared that the target drops
	// repeats of ID, and that window is open or is what allowed this dispatch.
	Deduplicates bool
	// Requests is what adapters/httpkey has sent.
	Requests atomic.Value
	// Ended is set once fn has returned. The context may outlive that.
	Ended atomic.Bool
}

type key struct{}

// With returns ctx carrying d. A nil d hides an outer dispatch.
func With(ctx context.Context, d *Dispatch) context.Context {
	return context.WithValue(ctx, key{}, d)
}

// From returns the innermost dispatch of ctx, or nil.
func From(ctx context.Context) *Dispatch {
	d, _ := ctx.Value(key{}).(*Dispatch)
	return d
}
