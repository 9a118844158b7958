package httpkey

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"sync"

	"github.com/effect-ledger/effect/internal/dispatch"
)

var stepName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Step names one of several unsafe requests in an fn. The request made with the
// returned context has a key of its own, the same on every run. ctx is fn's, and
// name is 1 to 64 characters of A-Z a-z 0-9 _ -.
func Step(ctx context.Context, name string) context.Context {
	m := &mark{dispatch: dispatch.From(ctx), step: name}
	if !stepName.MatchString(name) {
		m.err = refusal("a step's name must be 1 to 64 characters of A-Z a-z 0-9 _ -")
	}
	return context.WithValue(ctx, markKey{}, m)
}

// Exempt returns a context whose requests pass untouched. It is for a POST that
// is no part of the effect, such as a token refresh or a GraphQL query.
func Exempt(ctx context.Context) context.Context {
	return context.WithValue(ctx, markKey{}, &mark{dispatch: dispatch.From(ctx), exempt: true})
}

type markKey struct{}

// A mark holds only in the dispatch where it was made, so that the key of a
// nested effect does not depend on who calls it.
type mark struct {
	dispatch *dispatch.Dispatch
	step     string
	exempt   bool
	err      error
}

func markOf(ctx context.Context, d *dispatch.Dispatch) mark {
	if m, ok := ctx.Value(markKey{}).(*mark); ok && m.dispatch == d {
		return *m
	}
	return mark{}
}

// claims are the unsafe requests that one dispatch has sent, over any Transport.
type claims struct {
	mu   sync.Mutex
	list []claim
}

type claim struct {
	step, key, host string
	// fingerprint is empty for a request that cannot be repeated.
	fingerprint string
}

type claimsKey struct{}

func claimsOf(d *dispatch.Dispatch) *claims {
	c, _ := d.State.LoadOrStore(claimsKey{}, new(claims))
	return c.(*claims)
}

func (c *claims) take(req *http.Request, step, key string, repeatable bool) error {
	next := claim{step: step, key: key, host: req.URL.Host}
	if repeatable {
		next.fingerprint = fingerprint(req)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, earlier := range c.list {
		switch {
		case earlier == next && next.fingerprint != "":
			return nil
		case earlier.step == step && repeatable:
			return refusal("fn has sent another request under this key, or one whose body has no GetBody to compare; give each request its own httpkey.Step(ctx, name)")
		case earlier.step == step:
			return refusal("fn has already sent a request under this key; give a different request its own httpkey.Step(ctx, name), and repeat one only under effect.TargetDeduplicates")
		case earlier.key == key && earlier.host == next.host:
			return refusal("another step has sent this key to this host; leave the header unset, so that each step gets its own")
		}
	}
	c.list = append(c.list, next)
	return nil
}

// release frees the step of a request that was not sent.
func (c *claims) release(step string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.list = slices.DeleteFunc(c.list, func(earlier claim) bool { return earlier.step == step })
}

// fingerprint tells a repeat from another request. It is empty if the body can be
// read only once.
func fingerprint(req *http.Request) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q\n", req.Method, req.Host, req.URL)
	if !bodiless(req) {
		if req.GetBody == nil {
			return ""
		}
		body, err := req.GetBody()
		if err != nil {
			return ""
		}
		defer body.Close()
		if _, err := io.Copy(hash, body); err != nil {
			return ""
		}
	}
	return string(hash.Sum(nil))
}
