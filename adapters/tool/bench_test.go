package tool_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/tool"
	"github.com/effect-ledger/effect/effecttest"
)

// BenchmarkWrap takes turns with a bare Call that hashes the same arguments, on
// one ledger. Each metric is the wrapped tool's time over the bare Call's.
func BenchmarkWrap(b *testing.B) {
	for _, size := range []int{100, 100_000} {
		b.Run(fmt.Sprintf("bytes=%d", size), func(b *testing.B) {
			l := effecttest.Open(b, tool.Verifier())
			ctx := tool.WithOperation(b.Context(), "ticket-7", "user-1")
			const line = "Please book an aisle seat, near the front if you can.\n"
			note := strings.Repeat(line, size/len(line)+1)[:size-len(`{"note":"","trip":"0000"}`)]
			book := func(context.Context, booking) (string, error) { return "booking 1", nil }
			wrapped := tool.Wrap(l, "book", book, tool.Key("trip"))
			calls := [2]func(booking) (string, error){
				func(args booking) (string, error) { return wrapped(tool.WithCallID(ctx, "call_Ab3dE5gH"), args) },
				func(args booking) (string, error) {
					spec := effect.Spec{
						Kind: tool.DefaultKind, Target: "x-tool:book", Payload: must(effect.CanonicalJSON(args)), Links: effect.Links{ToolCallID: "call_Ab3dE5gH"},
						Context: map[string]any{"operation": "ticket-7", "user": "user-1", "trip": args.Trip},
					}
					result, _, err := effect.Call(ctx, l, spec, func(ctx context.Context, _ effect.ID) (string, error) { return book(ctx, args) })
					return result, err
				},
			}
			var first, replay [2]time.Duration
			for n := 0; b.Loop(); n++ {
				for _, spent := range []*[2]time.Duration{&first, &replay} {
					for turn := range 2 {
						who, start := (n+turn)%2, time.Now()
						must(calls[who](booking{strconv.Itoa(n), note}))
						spent[who] += time.Since(start)
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(first[0].Microseconds())/float64(b.N), "µs/call")
			b.ReportMetric(float64(replay[0].Microseconds())/float64(b.N), "µs/replay")
			b.ReportMetric(first[0].Seconds()/first[1].Seconds(), "x-Call")
			b.ReportMetric(replay[0].Seconds()/replay[1].Seconds(), "x-Call-replay")
		})
	}
}
