package tracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/effect-ledger/effect"
)

// The largest page that each forge gives.
const (
	gitHubPage = 100
	giteaPage  = 50
)

func incomplete(why string) error { return fmt.Errorf("%w: %s", effect.PagingIncomplete, why) }

var errFullPage = incomplete("a full page does not say whether there is another")

// readAll considers every comment, or stops at the actor's marker. With neither
// an error nor a marker, it has proved that it missed none.
func (s *search) readAll(ctx context.Context) error {
	size := giteaPage
	if s.Forge == GitHub {
		size = gitHubPage
	}
	first, err := s.readPage(ctx, 1, size)
	if s.exact != nil || err != nil && !errors.Is(err, effect.ServerError) {
		return err
	}
	// Without a marker the issue has the first word: Gitea answers 500, not 404,
	// for the comments of one that is missing.
	var issueErr error
	if s.issue, issueErr = s.readIssue(ctx, "issues"); issueErr != nil || err != nil {
		return cmp.Or(issueErr, err)
	}
	// A comment that was just made is on the last page.
	if last := (s.issue.Comments + size - 1) / size; s.Forge == GitHub && last > 2 {
		if _, err := s.readPage(ctx, last, size); err != nil || s.exact != nil {
			return err
		}
	}
	ids, err := s.list(ctx, size, first)
	switch {
	case errors.Is(err, errFullPage) && s.pages == 1:
		// A lone page has no Link, even when it is full. Smaller ones do.
		err = s.listAgain(ctx, size*3/5, ids)
	case err == nil && s.exact == nil && s.pages > 1:
		// Pages are offsets, so a deletion between two of them hides a comment.
		err = s.listAgain(ctx, size, ids)
	}
	// Gitea's count takes in reviews, which its listing leaves out.
	if err == nil && s.exact == nil && s.Forge == GitHub && len(ids) < s.issue.Comments {
		return incomplete("the issue counts more comments than were listed")
	}
	return err
}

func (s *search) listAgain(ctx context.Context, size int, before []int64) error {
	first, err := s.readPage(ctx, 1, size)
	if err != nil {
		return err
	}
	ids, err := s.list(ctx, size, first)
	if err == nil && s.exact == nil && !slices.Equal(before, ids) {
		return incomplete("the comments changed while they were being read")
	}
	return err
}

// list reads the pages after the first, and returns all distinct IDs in their order.
func (s *search) list(ctx context.Context, size int, p page) (ids []int64, err error) {
	s.pages, s.scanned = 1, len(p.comments)
	seen, chain := map[int64]bool{}, chain{api: s.api, size: size, total: unstated}
	for err == nil && s.exact == nil {
		for _, c := range p.comments {
			if !seen[c.ID] {
				ids, seen[c.ID] = append(ids, c.ID), true
			}
		}
		if more, err := chain.add(p.header, len(p.comments), len(ids)); err != nil || !more {
			return ids, err
		}
		if chain.page == s.cfg.MaxPages {
			return ids, incomplete(fmt.Sprintf("there are more than %d pages; raise MaxPages", s.cfg.MaxPages))
		}
		p, err = s.readPage(ctx, chain.page+1, size)
	}
	return ids, err
}

type page struct {
	comments []listedComment
	header   http.Header
}

// readPage builds the page's address itself, so no reply can steer the token.
func (s *search) readPage(ctx context.Context, n, size int) (page, error) {
	parameter := "limit"
	if s.Forge == GitHub {
		parameter = "per_page"
	}
	var comments []listedComment
	header, err := s.get(ctx, fmt.Sprintf("/issues/%d/comments?page=%d&%s=%d", s.number, n, parameter, size), &comments)
	if err != nil {
		return page{}, err
	}
	if slices.ContainsFunc(comments, func(c listedComment) bool { return c.ID <= 0 || c.Body == nil }) {
		return page{}, malformed("a comment has no ID or no body")
	}
	for i := range comments {
		s.consider(&comments[i])
	}
	s.pages, s.scanned = s.pages+1, s.scanned+len(comments)
	return page{comments, header}, nil
}

const unstated = -1

// A chain is what the pages of one listing have said about its end.
type chain struct {
	api  *url.URL
	size int
	// page and distinct count the pages and the comments so far.
	page, distinct int
	// total is the number of comments, and last the highest page, that was promised.
	total, last int
}

// add takes the next page, and reports whether another follows. Whatever the
// headers say must agree, with each other and with the comments that came.
func (c *chain) add(header http.Header, length, distinct int) (more bool, err error) {
	c.page++
	grew := distinct > c.distinct
	c.distinct = distinct

	var claims []bool
	if value := header.Get("X-Hasmore"); value != "" {
		hasMore, err := strconv.ParseBool(value)
		if err != nil {
			return false, incomplete("X-HasMore is not a boolean")
		}
		claims = append(claims, hasMore)
	}
	if value := cmp.Or(header.Get("X-Total-Count"), header.Get("X-Total")); value != "" {
		total, err := strconv.Atoi(value)
		if err != nil || total < distinct || c.total != unstated && total != c.total {
			return false, incomplete("the totals disagree")
		}
		c.total = total
	}
	if c.total != unstated {
		claims = append(claims, distinct < c.total)
	}
	links, err := c.links(header)
	if err != nil {
		return false, err
	}
	next, hasNext := links["next"]
	if len(links) > 0 {
		claims = append(claims, hasNext)
	}
	c.last = max(c.last, links["last"])

	switch more = slices.Contains(claims, true); {
	case len(claims) == 0 && length >= c.size:
		return false, errFullPage
	case more && slices.Contains(claims, false), hasNext && next != c.page+1:
		return false, incomplete("the headers disagree about the next page")
	case !grew && (more || c.page > 1), !more && c.page < c.last:
		return false, incomplete("the pages end before the comments do")
	}
	return more, nil
}

var link = regexp.MustCompile(`<([^>]*)>[^<]*?;\s*(?i:rel)\s*=\s*(?:"([^"]*)"|(\w+))`)

// links returns the page numbers of the Link header's next, last, prev and first.
// It checks their origin but not their path, which names the repository by number.
func (c *chain) links(header http.Header) (map[string]int, error) {
	pages := map[string]int{}
	for _, m := range link.FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		for rel := range strings.FieldsSeq(strings.ToLower(m[2] + m[3])) {
			if !slices.Contains([]string{"next", "last", "prev", "first"}, rel) {
				continue
			}
			u, err := c.api.Parse(m[1])
			if err != nil || !sameOrigin(u, c.api) {
				return nil, incomplete("a page's link leads to another host")
			}
			pages[rel], _ = strconv.Atoi(u.Query().Get("page")) // 0 is no page's next
		}
	}
	return pages, nil
}
