package tracker_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/effect-ledger/effect"
)

// BenchmarkComment looks for the newest comment, in turns with the loop that a
// bot would write: read each page until one has the marker. x-loop is how many
// times faster the verifier is.
func BenchmarkComment(b *testing.B) {
	for _, comments := range []int{10, 5000} {
		b.Run(fmt.Sprintf("comments=%d", comments), func(b *testing.B) {
			g := newGitHub(b)
			g.chatter(comments - 1)
			g.post(actor, marked, intentAt)
			v := verifierOf(g.cfg, comment.Kind)
			hasMarker := func(page int) bool {
				req, _ := http.NewRequest(http.MethodGet, fmt.Sprintf("%s/api/v3/repos/acme/shop/issues/7/comments?per_page=100&page=%d", g.URL, page), nil)
				req.Header.Set("Authorization", "Bearer "+token)
				resp, err := http.DefaultClient.Do(req)
				check(b, err)
				defer resp.Body.Close()
				var listing []struct{ Body string }
				check(b, json.NewDecoder(resp.Body).Decode(&listing))
				return strings.Contains(listing[len(listing)-1].Body, id)
			}
			var ours, theirs time.Duration
			for b.Loop() {
				start := time.Now()
				if obs, err := v.Verify(b.Context(), comment); obs.Result != effect.Present {
					b.Fatal(obs, err)
				}
				between := time.Now()
				for page := 1; !hasMarker(page); {
					page++
				}
				ours, theirs = ours+between.Sub(start), theirs+time.Since(between)
			}
			b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(theirs.Seconds()/ours.Seconds(), "x-loop")
		})
	}
}
