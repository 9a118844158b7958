package verify_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/httpkey"
	"github.com/effect-ledger/effect/effecttest"
	"github.com/effect-ledger/effect/verify"
)

const chargeKind = "x.acme.charge"

var chargeSpec = effect.Spec{Kind: chargeKind, Target: "x-acme:orders/7", Payload: []byte("amount=5")}

// charges asks an API that lists the charges which have a key.
func charges(url string) verify.HTTP {
	return verify.HTTP{
		Kind: chargeKind, Remembers: 24 * time.Hour,
		Request: func(ctx context.Context, req effect.VerifyRequest) (*http.Request, error) {
			return http.NewRequestWithContext(ctx, http.MethodGet, url+"/charges?key="+string(req.ID), nil)
		},
		Read: func(_ effect.VerifyRequest, reply verify.Reply) (effect.Observation, error) {
			var list []string
			if err := reply.Decode(&list); err != nil {
				return effect.Observation{}, err
			}
			if len(list) == 0 {
				return effect.NotFound(nil), nil
			}
			found := effect.Found(effect.MarkerMatch, map[string]any{"charge": list[0]})
			found.Value = list[0]
			return found, nil
		},
	}
}

func serve(tb testing.TB, handler http.HandlerFunc) string {
	s := httptest.NewServer(handler)
	tb.Cleanup(s.Close)
	return s.URL
}

// answer takes header names and values in pairs.
func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Add(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// probeAt asks about an effect whose intent and latest dispatch are this old.
func probeAt(tb testing.TB, v verify.HTTP, intent, dispatch time.Duration) effect.Verification {
	now := time.Now()
	v.Clock = func() time.Time { return now }
	return must(effect.Probe(tb.Context(), v, effect.VerifyRequest{
		ID: "eff1_x", Kind: chargeKind, Target: chargeSpec.Target, IntentAt: now.Add(-intent), DispatchedAt: now.Add(-dispatch),
	}))
}

func probe(tb testing.TB, v verify.HTTP) effect.Verification {
	return probeAt(tb, v, time.Hour, time.Hour)
}

func TestHTTPReplies(t *testing.T) {
	empty := func(size int) string { return "[" + strings.Repeat(" ", size-2) + "]" }
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    effect.Reason
	}{
		"found":                   {answer(200, `["ch_1"]`), effect.MarkerMatch},
		"found, with more pages":  {answer(200, `["ch_1"]`, "Link", `</p2>; rel="next"`), effect.MarkerMatch},
		"not found":               {answer(200, `[]`), effect.CompleteQueryNoMatch},
		"not found, other links":  {answer(200, `[]`, "Link", `</next>; rel="prev", </docs>; rel=nextgen`), effect.CompleteQueryNoMatch},
		"not found, at the limit": {answer(200, empty(verify.DefaultMaxReply)), effect.CompleteQueryNoMatch},
		"a next page":             {answer(200, `[]`, "Link", `</p1>; rel="first"`, "Link", `</p2>; rel="next"`), effect.PagingIncomplete},
		"a next page, unquoted":   {answer(200, `[]`, "Link", `</p2>;REL=next`), effect.PagingIncomplete},
		"a next page, and last":   {answer(200, `[]`, "Link", `</p2>; rel="last next"`), effect.PagingIncomplete},
		"401":                     {answer(401, `[]`), effect.AuthDenied},
		"403":                     {answer(403, `[]`, "X-RateLimit-Remaining", "7"), effect.AuthDenied},
		"403, none remaining":     {answer(403, `[]`, "X-RateLimit-Remaining", "0"), effect.RateLimited},
		"403, retry after":        {answer(403, `[]`, "Retry-After", "60"), effect.RateLimited},
		"403, in the message":     {answer(403, `{"message":"A secondary Rate Limit was hit"}`), effect.RateLimited},
		"429":                     {answer(429, `[]`), effect.RateLimited},
		"404":                     {answer(404, `[]`), effect.ContainerUnreadable},
		"410":                     {answer(410, `[]`), effect.ContainerUnreadable},
		"400":                     {answer(400, `[]`), effect.ServerError},
		"202":                     {answer(202, `[]`), effect.ServerError},
		"206":                     {answer(206, `[]`), effect.ServerError},
		"500":                     {answer(500, `[]`), effect.ServerError},
		"503, oversized":          {answer(503, empty(verify.DefaultMaxReply+1)), effect.ServerError},
		"oversized":               {answer(200, empty(verify.DefaultMaxReply+1)), effect.MalformedResponse},
		"a login page":            {answer(200, `<html>`), effect.MalformedResponse},
		"no body":                 {answer(200, ``), effect.MalformedResponse},
		"null":                    {answer(200, " null\n"), effect.MalformedResponse},
		"another shape":           {answer(200, `{}`), effect.MalformedResponse},
		"trailing data":           {answer(200, `[]["ch_1"]`), effect.MalformedResponse},
		"cut short":               {answer(200, `[]`, "Content-Length", "9"), effect.NetworkError},
		"dropped":                 {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, effect.NetworkError},
		"oversized once unzipped": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			_, _ = io.WriteString(zipped, empty(verify.DefaultMaxReply+1))
		}, effect.MalformedResponse},
	} {
		wantReason(t, name, probe(t, charges(serve(t, c.handler))), c.want)
	}
}

func TestHTTPMaxReply(t *testing.T) {
	v := charges(serve(t, answer(200, `[ ]`)))
	v.MaxReply = 2
	wantReason(t, "3 bytes of 2", probe(t, v), effect.MalformedResponse)
}

func TestHTTPFollowsNoRedirect(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	for _, status := range []int{301, 302, 307} {
		wantReason(t, fmt.Sprint(status), probe(t, charges(serve(t, answer(status, `[]`, "Location", elsewhere)))), effect.ServerError)
	}
}

func TestHTTPTimeout(t *testing.T) {
	for _, begun := range []bool{false, true} {
		v := charges(serve(t, func(w http.ResponseWriter, r *http.Request) {
			if begun {
				_ = http.NewResponseController(w).Flush()
			}
			<-r.Context().Done()
		}))
		v.Client = &http.Client{Timeout: 50 * time.Millisecond}
		wantReason(t, fmt.Sprint("reply begun: ", begun), probe(t, v), effect.Timeout)
	}
}

func TestFetchErrorLeavesOutTheURL(t *testing.T) {
	client := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED }}}
	_, err := verify.Fetch(client, must(http.NewRequest(http.MethodGet, serve(t, nil)+"?token=canary", nil)), 0)
	if !errors.Is(err, effect.NetworkError) || !errors.Is(err, syscall.ECONNREFUSED) || strings.Contains(err.Error(), "canary") {
		t.Errorf("error = %v", err)
	}
}

func TestHTTPHoldsBackAnAbsentThatIsEarlyOrLate(t *testing.T) {
	const day = 24 * time.Hour
	missing, found := charges(serve(t, answer(200, `[]`))), charges(serve(t, answer(200, `["ch_1"]`)))
	for name, c := range map[string]struct {
		remembers, minAge, intent, dispatch time.Duration
		want                                effect.Reason
	}{
		"too early":              {day, 0, 59 * time.Second, 59 * time.Second, effect.ConsistencyLag},
		"just old enough":        {day, 0, time.Minute, time.Minute, effect.CompleteQueryNoMatch},
		"a recent replay":        {day, 0, time.Hour, time.Second, effect.ConsistencyLag},
		"a longer lag":           {day, time.Hour, 59 * time.Minute, 59 * time.Minute, effect.ConsistencyLag},
		"no lag":                 {day, -1, 0, 0, effect.CompleteQueryNoMatch},
		"a clock that is behind": {day, 0, -time.Hour, -time.Hour, effect.ConsistencyLag},
		"forgotten":              {day, 0, day, time.Hour, effect.VerifierCannotReportAbsent},
		"never forgotten":        {verify.Forever, 0, 9999 * day, 9999 * day, effect.CompleteQueryNoMatch},
		"no memory was declared": {0, 0, time.Hour, time.Hour, effect.VerifierCannotReportAbsent},
	} {
		missing.Remembers, missing.MinAge, found.Remembers, found.MinAge = c.remembers, c.minAge, c.remembers, c.minAge
		wantReason(t, name, probeAt(t, missing, c.intent, c.dispatch), c.want)
		wantReason(t, name+", but there", probeAt(t, found, c.intent, c.dispatch), effect.MarkerMatch)
	}
}

func TestHTTPCallbacks(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cache-Control") != "no-cache" {
			t.Error("the question may be answered from a cache")
		}
		http.NotFound(w, r)
	})
	reads := func(obs effect.Observation, err error) verify.HTTP {
		v := charges(url)
		v.Read = func(effect.VerifyRequest, verify.Reply) (effect.Observation, error) { return obs, err }
		return v
	}
	cannotAsk := func(err error) verify.HTTP {
		v := charges(url)
		v.Request = func(context.Context, effect.VerifyRequest) (*http.Request, error) { return nil, err }
		return v
	}
	wantReason(t, "Read takes a 404 as absent", probe(t, reads(effect.NotFound(nil), nil)), effect.CompleteQueryNoMatch)
	wantReason(t, "Read fails", probe(t, reads(effect.NotFound(nil), io.EOF)), effect.MalformedResponse)
	wantReason(t, "Read gives a reason", probe(t, reads(effect.Observation{}, effect.EvidenceConflict)), effect.EvidenceConflict)
	wantReason(t, "Request fails", probe(t, cannotAsk(io.EOF)), effect.ContainerUnreadable)
	wantReason(t, "Request gives a reason", probe(t, cannotAsk(fmt.Errorf("no token: %w", effect.AuthDenied))), effect.AuthDenied)
	wantReason(t, "neither is set", probe(t, verify.HTTP{Kind: chargeKind}), effect.ContainerUnreadable)
}

// An api takes charges, loses each response, and lists a charge only once it is indexed.
type api struct {
	mu             sync.Mutex
	posts          int
	taken, indexed map[string][]string
}

func newAPI() *api { return &api{taken: map[string][]string{}, indexed: map[string][]string{}} }

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.Method == http.MethodPost {
		a.posts++
		a.taken[r.Header.Get("Idempotency-Key")] = []string{fmt.Sprint("ch_", a.posts)}
		panic(http.ErrAbortHandler)
	}
	_ = json.NewEncoder(w).Encode(append([]string{}, a.indexed[r.URL.Query().Get("key")]...))
}

func (a *api) index() (posts int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.Copy(a.indexed, a.taken)
	return a.posts
}

func charge(ctx context.Context, url string) error {
	resp, err := (&http.Client{Transport: new(httpkey.Transport)}).Do(must(http.NewRequestWithContext(ctx, http.MethodPost, url, nil)))
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func TestHTTPConforms(t *testing.T) {
	a := newAPI()
	s := effecttest.NewServer(t, a)
	effecttest.CheckVerifier(t, effecttest.VerifierCase{Verifier: charges(s.URL), Spec: chargeSpec, Server: s, Perform: func(ctx context.Context, _ effect.ID) error {
		if err := charge(ctx, s.URL); a.index() != 1 {
			return err
		}
		return nil
	}})
}

func TestLostResponseAndStaleListingChargeOnce(t *testing.T) {
	a, clock := newAPI(), effecttest.NewClock()
	url := serve(t, a.ServeHTTP)
	v := charges(url)
	v.Clock = clock.Now
	l := effecttest.OpenConfig(t, effect.Config{Clock: clock.Now, Verifiers: []effect.EffectVerifier{v}})
	var runs atomic.Int64
	call := func() (string, effect.Receipt, error) {
		clock.Advance(10 * time.Second)
		return effect.Call(t.Context(), l, chargeSpec, func(ctx context.Context, _ effect.ID) (string, error) {
			runs.Add(1)
			return "", charge(ctx, url)
		}, effect.ReplayIfAbsent(time.Second))
	}
	for range 3 {
		if _, r, err := call(); !errors.Is(err, effect.ErrUnknown) || r.Verification.Reason != effect.ConsistencyLag {
			t.Fatalf("while the listing lags: %v", err)
		}
	}
	a.index()
	if value, r, err := call(); err != nil || value != "ch_1" || !r.Verified || runs.Load() != 1 || a.index() != 1 {
		t.Errorf("value %q, Verified %v, %d runs, %d charges, error %v", value, r.Verified, runs.Load(), a.index(), err)
	}
}

func FuzzReplyDecode(f *testing.F) {
	for _, body := range []string{`[]`, `["ch_1"]`, `null`, ``, `[`, `{}`} {
		f.Add(200, []byte(body))
		f.Add(403, []byte(body))
	}
	f.Fuzz(func(t *testing.T, status int, body []byte) {
		var list []string
		err := verify.Reply{Status: status, Body: body}.Decode(&list)
		if _, hasReason := errors.AsType[effect.Reason](err); !hasReason && (err != nil || status != http.StatusOK || list == nil) {
			t.Errorf("list %#v, error %v", list, err)
		}
	})
}

// BenchmarkHTTP takes turns with a GET whose body is decoded with no checks.
func BenchmarkHTTP(b *testing.B) {
	for _, items := range []int{1, 10_000} {
		b.Run(fmt.Sprintf("items=%d", items), func(b *testing.B) {
			v := charges(serve(b, answer(200, `["ch_1"`+strings.Repeat(`,"ch_0123456789"`, items-1)+`]`)))
			compare(b, func() { must(v.Verify(b.Context(), effect.VerifyRequest{})) }, func() {
				resp, err := http.DefaultClient.Do(must(v.Request(b.Context(), effect.VerifyRequest{})))
				check(err)
				defer resp.Body.Close()
				check(json.Unmarshal(must(io.ReadAll(resp.Body)), new([]string)))
			})
		})
	}
}
