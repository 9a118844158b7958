package etp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/effecttest"
	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/internal/etptest"
	"github.com/effect-ledger/effect/internal/canon"
)

// against takes turns with a baseline, and reports our cost as a multiple of its.
func against(b *testing.B, unit string, callers int, ours, baseline func(n int)) {
	var spent [2]time.Duration
	turn := 10 * callers
	for first := 0; first < b.N; first += turn {
		for side, fn := range []func(int){ours, baseline} {
			var wg sync.WaitGroup
			start := time.Now()
			for caller := range callers {
				wg.Go(func() {
					for n := first + caller; n < min(first+turn, b.N); n += callers {
						fn(n)
					}
				})
			}
			wg.Wait()
			spent[side] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[0].Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(spent[0].Seconds()/spent[1].Seconds(), unit)
}

func BenchmarkVerify(b *testing.B) {
	chain := fixture(b, "positive_chain")
	long, _, err := etp.Verify(chain)
	ok(b, err)
	long.Reconciliations = long.Reconciliations[:1]
	for last := long.Reconciliations[0]; last.Sequence < 2000; {
		last.ParentHash, last.ID, last.Sequence = last.Hash(), fmt.Sprint(last.Sequence), last.Sequence+1
		long.Reconciliations = append(long.Reconciliations, last)
	}
	for name, data := range map[string][]byte{"positive-chain": chain, "2000-reconciliations": must(long.MarshalJSON())} {
		b.Run(name, func(b *testing.B) {
			against(b, "x-unmarshal", 1, func(int) {
				_, _, err := etp.Verify(data)
				must(0, err)
			}, func(int) { must(0, json.Unmarshal(data, new(any))) })
		})
	}
}

func BenchmarkAuthorizedEffect(b *testing.B) {
	for _, c := range []struct {
		callers, bytes int
		signed         bool
	}{{1, 100, false}, {1, 100, true}, {64, 100, false}, {1, 1 << 20, false}} {
		b.Run(fmt.Sprintf("callers=%d/bytes=%d/signed=%t", c.callers, c.bytes, c.signed), func(b *testing.B) {
			var cfg etp.Config
			if c.signed {
				cfg = signing(func(*etp.Authority) {})
			}
			gate, ctx, args := etptest.New(b, &cfg), b.Context(), strings.Repeat("x", c.bytes)
			bare := effecttest.Open(b, effect.Acknowledged("x.shop.refund"))
			against(b, "x-bare-do", c.callers, func(n int) {
				must(gate.Do(ctx, task, etp.Func(refund(strconv.Itoa(n)), args, func(context.Context, string) (int, error) { return n, nil })))
			}, func(n int) {
				spec := effect.Spec{Kind: "x.shop.refund", Target: "x-shop:orders", Context: map[string]any{"n": n}, PayloadDigest: canon.Digest(must(effect.CanonicalJSON(args)))}
				must(bare.Do(ctx, spec, func(context.Context, effect.ID) error { return nil }))
			})
		})
	}
}
