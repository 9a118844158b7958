package tracker_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/effect-ledger/effect"
)

func TestMarkerOnAnyPage(t *testing.T) {
	for _, total := range []int{1, 99, 100, 101, 200, 250} {
		g := newGitHub(t)
		g.chatter(total)
		equal(t, "scanned", g.expect(comment, absent)["scanned"], total)
		for _, at := range []int{0, total / 2, total - 1} {
			g.change(func() { g.comments = nil })
			g.chatter(at)
			g.post(actor, marked, intentAt)
			g.chatter(total - at - 1)
			equal(t, "the comment", g.expect(comment, effect.MarkerMatch)["commentId"], at+1)
		}
	}
}

func TestFailingSecondPageIsUnknown(t *testing.T) {
	g := newGitHub(t)
	g.chatter(150)
	g.post(actor, marked, intentAt)
	g.chatter(100)
	g.expect(comment, effect.MarkerMatch)
	g.answer("?page=2", http.StatusBadGateway, "[]")
	g.expect(comment, effect.ServerError)
}

func TestNewestCommentIsFoundWithoutPaging(t *testing.T) {
	g := newGitHub(t)
	g.cfg.MaxPages = 3
	g.chatter(450)
	g.expect(comment, effect.PagingIncomplete)
	g.post(actor, marked, intentAt)
	g.takeRequests()
	g.expect(comment, effect.MarkerMatch)
	equal(t, "the number of requests", len(g.takeRequests()), 3)
}

func TestDeletionBetweenPagesHidesNothing(t *testing.T) {
	for body, want := range map[string]effect.Reason{marked: effect.MarkerMatch, "text": effect.PagingIncomplete} {
		g := newGitHub(t)
		g.chatter(100)
		g.post(actor, body, intentAt) // slides from page 2 to page 1
		g.chatter(120)
		g.set(object{"comments": 0}) // so that only the second pass can notice
		g.on(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.FormValue("page") == "2" {
				g.comments, g.intercept = g.comments[1:], nil
			}
			return false
		})
		g.expect(comment, want)
	}
}

func TestPagingHeaders(t *testing.T) {
	type page struct {
		from, to int
		header   []string
	}
	total := func(n int) []string { return []string{"X-Total-Count", strconv.Itoa(n)} }
	hasMore := func(value string) []string { return []string{"X-HasMore", value} }
	link := func(value string) []string { return []string{"Link", value} }
	next := link(`<?page=2>; rel="next"`)
	const incomplete = effect.PagingIncomplete
	for name, c := range map[string]struct {
		pages []page
		want  effect.Reason
	}{
		"total":                       {[]page{{0, 100, total(130)}, {100, 130, total(130)}}, absent},
		"total, with smaller pages":   {[]page{{0, 10, total(15)}, {10, 15, total(15)}}, absent},
		"total, with paging ignored":  {[]page{{0, 300, total(300)}}, absent},
		"has more":                    {[]page{{0, 100, hasMore("true")}, {100, 200, hasMore("false")}}, absent},
		"link":                        {[]page{{0, 5, link(`<?page=2>; title="a, b"; REL=next`)}, {5, 6, nil}}, absent},
		"full, with no headers":       {[]page{{0, 100, nil}}, incomplete},
		"full second page":            {[]page{{0, 100, next}, {100, 200, nil}}, incomplete},
		"totals that disagree":        {[]page{{0, 100, total(130)}, {100, 129, total(129)}}, incomplete},
		"more than the total":         {[]page{{0, 5, total(4)}}, incomplete},
		"fewer than the total":        {[]page{{0, 5, total(6)}, {0, 0, total(6)}}, incomplete},
		"the same page again":         {[]page{{0, 5, total(10)}, {0, 5, total(10)}}, incomplete},
		"no more, short of the total": {[]page{{0, 5, slices.Concat(total(6), hasMore("false"))}}, incomplete},
		"a total that is no number":   {[]page{{0, 5, []string{"X-Total", "many"}}}, incomplete},
		"has more, perhaps":           {[]page{{0, 5, hasMore("perhaps")}}, incomplete},
		"an empty next page":          {[]page{{0, 100, next}, {0, 0, nil}}, incomplete},
		"short of the last page":      {[]page{{0, 100, link(`<?page=2>; rel="next", <?page=3>; rel="last"`)}, {100, 101, nil}}, incomplete},
		"a page skipped":              {[]page{{0, 100, link(`<?page=3>; rel="next"`)}, {100, 101, nil}}, incomplete},
		"a link to another host":      {[]page{{0, 100, link(`<OTHER/?page=2>; rel="next"`)}, {100, 101, nil}}, incomplete},
	} {
		t.Run(name, func(t *testing.T) {
			g, other := newGitHub(t), newGitHub(t)
			g.on(func(w http.ResponseWriter, r *http.Request) bool {
				n, err := strconv.Atoi(r.FormValue("page"))
				if err != nil {
					return false
				}
				p, listing := c.pages[n-1], []object{}
				for i := 0; i < len(p.header); i += 2 {
					w.Header().Set(p.header[i], strings.Replace(p.header[i+1], "OTHER", other.URL, 1))
				}
				for i := p.from; i < p.to; i++ {
					listing = append(listing, object{"id": i + 1, "body": fmt.Sprint(i)})
				}
				return json.NewEncoder(w).Encode(listing) == nil
			})
			g.expect(comment, c.want)
			equal(t, "what the other host got", other.takeRequests(), "[]")
		})
	}
}
