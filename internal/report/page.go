package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/effect-ledger/effect"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

// A page is what page.html shows.
type page struct {
	Summary
	Now    time.Time
	Blocks []template.HTML
	// FirstKey is what a reader must know from elsewhere to believe a good verdict.
	FirstKey string
	// Incomplete reports damage that hides effects from the list.
	Incomplete bool
}

func (p *page) Damaged() bool { return errors.Is(p.Verdict, effect.ErrIntegrity) }

func (p *page) OnlyDecisions() bool {
	return !slices.ContainsFunc(p.Report.Faults, func(f effect.Fault) bool { return !strings.HasPrefix(f.Reason, "decision-") })
}

// Uncovered counts the records that are newer than the checkpoint.
func (p *page) Uncovered() int64 {
	n := p.Report.Records
	for _, w := range p.Report.Checkpoint.Writers {
		n -= w.Count
	}
	return max(n, 0)
}

const maxListed = 200

func (p *page) Faults() []effect.Fault { return p.Report.Faults[:min(maxListed, len(p.Report.Faults))] }

func (p *page) Warnings() []string { return p.Report.Warnings[:min(maxListed, len(p.Report.Warnings))] }

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// policy lets the page's own script and style run, and nothing load.
func policy() string {
	source := func(text string) string {
		// A checkout may have CRLF, which a browser turns into LF before it hashes.
		sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return "default-src 'none'; base-uri 'none'; form-action 'none'; script-src " + source(script) + "; style-src " + source(style)
}

func (p *page) write(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"policy": policy,
		"style":  func() template.CSS { return template.CSS(style) },
		"script": func() template.JS { return template.JS(script) },
		"states": func() []description { return states[:] },
		"time":   formatTime,
		"number": message.NewPrinter(language.English).Sprint,
	}).Parse(markup)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}
