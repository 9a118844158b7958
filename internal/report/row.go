package report

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/effect-ledger/effect"
)

// A row is one effect as the page's script reads it. Times are Unix milliseconds.
type row struct {
	ID         effect.ID     `json:"id"`
	State      state         `json:"state"`
	Kind       string        `json:"kind"`
	Target     string        `json:"target"`
	Context    string        `json:"context"`
	At         int64         `json:"at"`
	Payload    string        `json:"payload"`
	Dispatches int           `json:"dispatches"`
	Reason     effect.Reason `json:"reason,omitempty"`
	Events     []event       `json:"events,omitempty"`
}

// An event is one record.
type event struct {
	At    int64  `json:"at"`
	What  string `json:"what"`
	How   string `json:"how,omitempty"`
	Place string `json:"place"`
	Hash  string `json:"hash"`
	Links string `json:"links,omitempty"`
}

// abbreviate keeps 16 hex digits. Whole digests do not compress, and would
// double the page.
func abbreviate(digest string) string {
	digits := strings.TrimPrefix(digest, "sha256:")
	return digits[:min(16, len(digits))]
}

func newRow(e effect.Entry) row {
	r := row{
		ID: e.ID, State: stateOf(e), Kind: e.Kind, Target: e.Target, Context: describeContext(e.Context), At: e.IntentAt.UnixMilli(),
		Payload: abbreviate(e.PayloadDigest), Dispatches: e.Dispatches, Events: make([]event, len(e.Records)),
	}
	if e.Latest != nil && states[r.State].Next != "" {
		r.Reason = e.Latest.Reason
	}
	for i := range e.Records {
		record := &e.Records[i]
		what, how := describeRecord(record)
		r.Events[i] = event{
			At: record.RecordedAt.UnixMilli(), What: what, How: how, Links: describeLinks(record.Links),
			Place: record.Writer + " #" + strconv.FormatInt(record.Seq, 10), Hash: abbreviate(record.Hash),
		}
	}
	return r
}

// describeContext quotes strings, since "1" and 1 are different effects.
func describeContext(members map[string]any) string {
	var b []byte
	for _, name := range slices.Sorted(maps.Keys(members)) {
		b = append(append(b, name...), '=')
		if text, ok := members[name].(string); ok {
			b = append(strconv.AppendQuote(b, text), ' ')
		} else {
			b = fmt.Appendf(b, "%v ", members[name])
		}
	}
	return strings.TrimSuffix(string(b), " ")
}

func describeLinks(l effect.Links) string {
	var parts []string
	for _, link := range [][2]string{
		{"decision", l.OperatorDecisionEventID}, {"decision hash", l.OperatorDecisionRecordHash},
		{"trace", l.TraceID}, {"span", l.SpanID}, {"tool call", l.ToolCallID},
	} {
		if link[1] != "" {
			parts = append(parts, link[0]+" "+link[1])
		}
	}
	return strings.Join(parts, " · ")
}

var notes = map[string]string{
	"started":      "Dispatch %d started",
	"acknowledged": "Dispatch %d reported success",
	"not-applied":  "Dispatch %d was not applied",
	"released":     "An operator released dispatch %d as not done",
	"dismissed":    "An operator dismissed dispatch %d",
}

// ledgerVersion marks a verification that no verifier made.
const ledgerVersion = "0.0.0"

func describeRecord(r *effect.Record) (what, how string) {
	v := r.Verification
	switch {
	case r.Tombstone != nil:
		return "Purged " + string(r.Tombstone.OriginalPhase) + " record", "on " + formatTime(r.Tombstone.PurgedAt) + " under " + r.Tombstone.RetentionPolicy
	case r.Failure != nil:
		return "Failed", string(r.Failure.Reason)
	case v == nil:
		return "Intent recorded", ""
	case notes[r.Note] != "":
		return fmt.Sprintf(notes[r.Note], r.Dispatch), ""
	case v.Verifier.Version == ledgerVersion && r.Phase == effect.PhaseCompleted:
		return "Completed on an operator's word", ""
	case v.Verifier.Version == ledgerVersion && v.EvidenceDigest != "":
		return "An operator's decision", "evidence " + v.EvidenceDigest
	case r.Phase == effect.PhaseCompleted:
		what = "Completed"
	default:
		what = "Checked: " + v.Result.String()
	}
	return what, string(v.Reason) + ", verifier " + v.Verifier.Version
}

// pack returns rows as gzipped JSON in base64, which has no character that
// means anything to HTML.
func pack(rows []row) (template.HTML, error) {
	var packed bytes.Buffer
	zip, err := gzip.NewWriterLevel(&packed, 2)
	if err == nil {
		err = errors.Join(json.NewEncoder(zip).Encode(rows), zip.Close())
	}
	return template.HTML(base64.StdEncoding.EncodeToString(packed.Bytes())), err
}
