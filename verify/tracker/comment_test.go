package tracker_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/marker"
	"github.com/effect-ledger/effect/effecttest"
	"github.com/effect-ledger/effect/internal/canon"
	"github.com/effect-ledger/effect/verify/tracker"
)

func digest(body string) string { return canon.Digest([]byte(body)) }

func TestCommentOutcomes(t *testing.T) {
	quoted := "> " + strings.ReplaceAll(marked, "\n", "\n> ")
	type posts [][2]string
	for _, c := range []struct {
		name   string
		posts  posts
		adjust func(*tracker.Tracker, *effect.VerifyRequest)
		want   effect.Reason
	}{
		{"no comments", nil, nil, absent},
		{"another effect's marker", posts{{actor, marker.Add("text", otherID)}}, nil, absent},
		{"the actor's marker", posts{{actor, marked}}, nil, effect.MarkerMatch},
		{"login in another case", posts{{"Release[BOT]", marked}}, nil, effect.MarkerMatch},
		{"login without the suffix", posts{{"release", marked}}, nil, effect.EvidenceConflict},
		{"someone else's marker", posts{{"visitor", marked}}, nil, effect.EvidenceConflict},
		{"a deleted account's marker", posts{{"", marked}}, nil, effect.EvidenceConflict},
		{"quoted by the actor", posts{{actor, quoted}}, nil, effect.EvidenceConflict},
		{"copies around the real one", posts{{"visitor", marked}, {actor, marked}, {actor, quoted}}, nil, effect.MarkerMatch},
		{"no actor pinned", posts{{"", marked}}, func(t *tracker.Tracker, _ *effect.VerifyRequest) { t.Actor = "" }, effect.EvidenceConflict},
		{"a forbidden actor", posts{{actor, marked}}, func(t *tracker.Tracker, _ *effect.VerifyRequest) {
			t.ForbidActors = []string{strings.ToUpper(actor)}
		}, effect.EvidenceConflict},
		{"the payload's digest", posts{{actor, marked}}, func(_ *tracker.Tracker, r *effect.VerifyRequest) { r.PayloadDigest = digest(marked) }, effect.DigestMatch},
		{"the pinned digest", posts{{actor, marked}}, func(_ *tracker.Tracker, r *effect.VerifyRequest) { r.Expect.Digest = digest(marked) }, effect.DigestMatch},
		{"the context's digest", posts{{actor, marked}}, func(_ *tracker.Tracker, r *effect.VerifyRequest) {
			r.Context = object{"digest": digest(marked)}
		}, effect.DigestMatch},
		{"edited to CRLF", posts{{actor, strings.ReplaceAll(marked, "\n", "\r\n")}}, func(_ *tracker.Tracker, r *effect.VerifyRequest) {
			r.PayloadDigest = digest(marked)
		}, effect.MarkerMatch},
		{"not the pinned digest", posts{{actor, marked}}, func(_ *tracker.Tracker, r *effect.VerifyRequest) { r.Expect.Digest = digest("x") }, effect.EvidenceConflict},
		{"the payload, posted with no marker", posts{{actor, "text"}}, func(_ *tracker.Tracker, r *effect.VerifyRequest) {
			r.PayloadDigest = digest("text")
		}, effect.EvidenceConflict},
		{"the pinned body, posted with no marker", posts{{actor, "text"}}, func(_ *tracker.Tracker, r *effect.VerifyRequest) {
			r.Expect.Digest = digest("text")
		}, effect.EvidenceConflict},
		{"the same text, long before the intent", posts{{actor, "text"}}, func(_ *tracker.Tracker, r *effect.VerifyRequest) {
			r.PayloadDigest, r.IntentAt = digest("text"), intentAt.Add(time.Minute)
		}, absent},
	} {
		t.Run(c.name, func(t *testing.T) {
			g, req := newGitHub(t), comment
			for _, p := range c.posts {
				g.post(p[0], p[1], intentAt)
			}
			if c.adjust != nil {
				c.adjust(&g.cfg.Trackers[0], &req)
			}
			g.expect(req, c.want)
		})
	}
}

func TestCommentEvidence(t *testing.T) {
	g := newGitHub(t)
	g.chatter(2)
	want := object{"tracker": "github", "repository": "acme/shop", "number": 7, "access": "http-api", "pages": 1, "scanned": 2, "found": false}
	equal(t, "the evidence", g.expect(comment, absent), want)
	g.post(actor, marked, intentAt)
	delete(want, "found")
	want["scanned"], want["commentId"], want["bodyDigest"], want["confidence"] = 3, 3, digest(marked), "exact"
	equal(t, "the evidence", g.expect(comment, effect.MarkerMatch), want)
}

func TestHeuristicWindow(t *testing.T) {
	for _, c := range []struct {
		login, body string
		after       time.Duration
		want        effect.Reason
	}{
		{actor, "text", 4 * time.Minute, effect.HeuristicMatch},
		{actor, "text", -30 * time.Second, effect.HeuristicMatch},
		{actor, "text", 6 * time.Minute, absent},
		{actor, "text", -2 * time.Minute, absent},
		{"visitor", "text", 0, absent},
		{actor, marker.Add("text", otherID), 0, absent},
	} {
		g := newGitHub(t)
		g.post(c.login, c.body, intentAt.Add(c.after))
		g.expect(comment, absent) // it is off by default
		g.cfg.HeuristicWindow = 5 * time.Minute
		if evidence := g.expect(comment, c.want); c.want == effect.HeuristicMatch {
			equal(t, "confidence", evidence["confidence"], "heuristic")
			g.post("visitor", marked, intentAt)
			g.expect(comment, effect.EvidenceConflict)
		}
	}
}

var commentSpec = effect.Spec{Kind: tracker.KindComment, Target: comment.Target, Payload: []byte("text")}

func TestStaleListingCausesNoSecondComment(t *testing.T) {
	g, clock := newGitHub(t), effecttest.NewClock()
	g.cfg.Clock = clock.Now
	l := effecttest.OpenConfig(t, effect.Config{Verifiers: verifiers(g.cfg), Clock: clock.Now})
	g.answer("/comments", 200, "[]")
	posts := 0
	do := func() error {
		_, err := l.Do(t.Context(), commentSpec, func(_ context.Context, id effect.ID) error {
			posts++
			g.post(actor, marker.Add("text", id), clock.Now())
			return errors.New("status 500")
		}, effect.ReplayIfAbsent(time.Second))
		return err
	}
	// At first the count lags too, and only the minimum age protects.
	g.set(object{"comments": 0})
	for _, wait := range []time.Duration{0, 30 * time.Second, time.Hour} {
		if clock.Advance(wait); wait == time.Hour {
			g.set(object{"comments": 1})
		}
		if err := do(); !errors.Is(err, effect.ErrUnknown) {
			t.Fatalf("after %v: %v", wait, err)
		}
	}
	g.on(nil)
	check(t, do())
	equal(t, "the number of comments", posts, 1)
}

func TestCommentThatPostedWith500ReturnsTheVerifiersValue(t *testing.T) {
	g := newGitHub(t)
	l := effecttest.Open(t, verifiers(g.cfg)...)
	for range 2 {
		got, receipt, err := effect.Call(t.Context(), l, commentSpec, func(_ context.Context, id effect.ID) (tracker.Comment, error) {
			g.post(actor, marker.Add("text", id), time.Now())
			return tracker.Comment{}, errors.New("status 500")
		})
		check(t, err)
		equal(t, "the value", got, tracker.Comment{ID: 1, URL: "https://github.example/c/1"})
		equal(t, "Verified", receipt.Verified, true)
	}
	equal(t, "the number of comments", len(g.comments), 1)
}
