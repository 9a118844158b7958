package decisionlog

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

// BenchmarkRead compares checking a log with only decoding its lines.
func BenchmarkRead(b *testing.B) {
	digest := `"sha256:` + strings.Repeat("ab", 32) + `"`
	line := `{"schema_version":"operator-decision.aiwg.io/v1","event_id":` + digest + `,"timestamp":"2030-01-01T00:00:00.000Z","kind":"approval",` +
		`"outcome":"approved","actor":{"id":"on-call","type":"human","authentication":"sso"},"reason":"release","context_digest":` + digest +
		`,"classification":"internal","correlation":{"issue_id":"7"},"redacted_fields":[],"previous_hash":null,"record_hash":` + digest + "}\n"
	for _, lines := range []int{10, 10_000} {
		b.Run(fmt.Sprint(lines), func(b *testing.B) {
			log := strings.Repeat(line, lines)
			var ours, decoding time.Duration
			for b.Loop() {
				start := time.Now()
				if _, err := readAll(log); err != nil {
					b.Fatal(err)
				}
				ours, start = ours+time.Since(start), time.Now()
				for line := range strings.Lines(log) {
					if err := json.Unmarshal([]byte(line), new(map[string]any)); err != nil {
						b.Fatal(err)
					}
				}
				decoding += time.Since(start)
			}
			b.ReportMetric(float64(b.N*lines)/ours.Seconds(), "decisions/s")
			b.ReportMetric(decoding.Seconds()/ours.Seconds(), "of-json.Unmarshal")
		})
	}
}
