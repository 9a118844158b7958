package tracker

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/marker"
	"github.com/effect-ledger/effect/internal/canon"
)

// A Comment is what [effect.Call] returns for a comment whose own value was
// lost. Either forge's reply to a new comment decodes into it.
type Comment struct {
	ID  int64  `json:"id"`
	URL string `json:"html_url"`
}

// A listedComment is one entry of a listing.
type listedComment struct {
	Comment
	Body      *string   `json:"body"`
	User      account   `json:"user"`
	Poster    account   `json:"poster"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

type account struct {
	Login    string `json:"login"`
	Username string `json:"username"`
}

func (c *listedComment) digest() string { return canon.Digest([]byte(*c.Body)) }

// A search is what the comments read so far say about one effect.
type search struct {
	*query
	issue          issue
	pages, scanned int
	// exact has the actor's marker. altered has too, but not the pinned digest.
	exact, altered *listedComment
	// foreign says that there is a marker by someone else, or a quoted one.
	foreign bool
	// timely is the actor's, has no marker, and is within the heuristic window.
	timely *listedComment
	// unmarked says that the actor posted the very payload, or the pinned body, since the intent.
	unmarked bool
}

func (q *query) verifyComment(ctx context.Context) (effect.Observation, error) {
	if _, err := effect.ParseID(string(q.req.ID)); err != nil {
		return effect.Observation{}, malformed("there is no effect ID to look for")
	}
	s := &search{query: q}
	if err := s.readAll(ctx); err != nil {
		return effect.Observation{}, err
	}
	q.evidence["pages"], q.evidence["scanned"] = s.pages, s.scanned
	if c := s.exact; c != nil {
		if digest := c.digest(); digest == q.req.Expect.Digest || digest == q.req.PayloadDigest {
			return q.matched(c, effect.DigestMatch, "exact"), nil
		}
		return q.matched(c, effect.MarkerMatch, "exact"), nil
	}
	switch err := q.checkIdentity(s.issue); {
	case err != nil:
		return effect.Observation{}, err
	case s.altered != nil:
		q.describe(s.altered, "exact")
	case s.foreign:
		q.evidence["foreignMarker"] = true
	case s.timely != nil:
		return q.matched(s.timely, effect.HeuristicMatch, "heuristic"), nil
	case s.unmarked:
		// fn most likely left the marker out, and absent would post it again.
		q.evidence["unmarkedCopy"] = true
	default:
		q.evidence["found"] = false
		return q.absent(ctx)
	}
	return effect.Undetermined(effect.EvidenceConflict, q.evidence), nil
}

func (q *query) describe(c *listedComment, confidence string) {
	q.evidence["commentId"], q.evidence["bodyDigest"], q.evidence["confidence"] = c.ID, c.digest(), confidence
	// Anyone with write access can edit a comment, and its author stays the same.
	if c.UpdatedAt.After(c.CreatedAt) {
		q.evidence["edited"] = true
	}
}

func (q *query) matched(c *listedComment, reason effect.Reason, confidence string) effect.Observation {
	q.describe(c, confidence)
	obs := effect.Found(reason, q.evidence)
	obs.Value = c.Comment
	return obs
}

func (s *search) consider(c *listedComment) {
	body, ours, pin := *c.Body, s.byActor(c), s.req.Expect.Digest
	switch {
	case ours && marker.Has(body, s.req.ID):
		if pin != "" && pin != c.digest() {
			s.altered = c
		} else if s.exact == nil {
			s.exact = c
		}
	case marker.Mentions(body, s.req.ID), ours && strings.Contains(body, string(s.req.ID)):
		s.foreign = true
	case !ours && s.Actor != "":
	case ours && s.inWindow(c.CreatedAt) && len(marker.IDs(body)) == 0 && (pin == "" || pin == c.digest()):
		s.timely = cmp.Or(s.timely, c)
	case s.hasIntent() && s.req.IntentAt.Sub(c.CreatedAt) <= clockSlack && (c.digest() == s.req.PayloadDigest || c.digest() == pin):
		s.unmarked = true
	}
}

func (s *site) byActor(c *listedComment) bool {
	login := cmp.Or(c.User.Login, c.User.Username, c.Poster.Login, c.Poster.Username)
	is := func(other string) bool { return strings.EqualFold(login, other) }
	return s.Actor != "" && is(s.Actor) && !slices.ContainsFunc(s.ForbidActors, is)
}

// inWindow allows up to a minute before the intent, for a forge whose clock is behind.
func (q *query) inWindow(created time.Time) bool {
	window := q.cfg.HeuristicWindow
	return window > 0 && !created.Before(q.req.IntentAt.Add(-min(window, time.Minute))) && !created.After(q.req.DispatchedAt.Add(window))
}
