package verify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/effect-ledger/effect"
)

// DefaultMaxReply is the largest body that a verifier reads unless told otherwise.
const DefaultMaxReply = 2 << 20

// A Reply is an HTTP response with its body read.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Fetch sends a verifier's request and reads the reply, whatever its status, as
// [ReadReply] does. It follows no redirect, since the answer would then be about
// another resource, or come from another host. A nil client is the default one.
// The error wraps the [effect.Reason], and leaves out the URL.
func Fetch(client *http.Client, req *http.Request, limit int64) (Reply, error) {
	if client == nil {
		client = http.DefaultClient
	}
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := direct.Do(req)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		return Reply{}, fmt.Errorf("%w: %w", ErrorReason(err), err)
	}
	return ReadReply(resp, limit)
}

// ReadReply reads and closes resp's body, up to limit bytes, or [DefaultMaxReply]
// if limit is not positive. A longer body is malformed-response, and one that
// breaks off is network-error or timeout; but a status other than 2xx then gives
// the reason, since it says more. The error wraps that [effect.Reason].
func ReadReply(resp *http.Response, limit int64) (Reply, error) {
	defer resp.Body.Close()
	if limit <= 0 {
		limit = DefaultMaxReply
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, limit))
	reply := Reply{resp.StatusCode, resp.Header, body}
	if err == nil {
		return reply, nil
	}
	reason := ErrorReason(err)
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		reason, err = effect.MalformedResponse, fmt.Errorf("the reply is longer than %d bytes", limit)
	}
	if reply.Status/100 != 2 {
		reason = reply.Reason()
	}
	return Reply{}, fmt.Errorf("%w: %w", reason, err)
}

// Reason says why a reply that the verifier did not expect is unknown:
//
//	429, or 403 that speaks of a rate limit   rate-limited
//	401, or any other 403                     auth-denied
//	404, 410                                  container-unreadable
//	any other, a redirect included            server-error
func (r Reply) Reason() effect.Reason {
	switch r.Status {
	case http.StatusTooManyRequests:
		return effect.RateLimited
	case http.StatusForbidden:
		// GitHub's secondary limits may show only in the message.
		if r.Header.Get("X-Ratelimit-Remaining") == "0" || r.Header.Get("Retry-After") != "" ||
			bytes.Contains(bytes.ToLower(r.Body), []byte("rate limit")) {
			return effect.RateLimited
		}
		return effect.AuthDenied
	case http.StatusUnauthorized:
		return effect.AuthDenied
	case http.StatusNotFound, http.StatusGone:
		return effect.ContainerUnreadable
	}
	return effect.ServerError
}

// Decode unmarshals the JSON body of a 200 reply into v. Any other status gives
// [Reply.Reason]. A body that is not JSON, does not fit v, or is null, which
// would pass for an empty list, gives malformed-response. The error wraps the
// [effect.Reason], and never quotes the body.
func (r Reply) Decode(v any) error {
	if err := r.wantOK(); err != nil {
		return err
	}
	if string(bytes.TrimSpace(r.Body)) == "null" || json.Unmarshal(r.Body, v) != nil {
		return fmt.Errorf("%w: the reply is not the JSON of a %T", effect.MalformedResponse, v)
	}
	return nil
}

func (r Reply) wantOK() error {
	if r.Status != http.StatusOK {
		return fmt.Errorf("%w: HTTP status %d", r.Reason(), r.Status)
	}
	return nil
}

// ErrorReason says why a request that got no whole reply is unknown: timeout if
// a deadline passed or its context ended, and otherwise network-error.
func ErrorReason(err error) effect.Reason {
	netErr, ok := errors.AsType[net.Error](err)
	if ok && netErr.Timeout() || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return effect.Timeout
	}
	return effect.NetworkError
}
