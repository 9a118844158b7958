package httpkey

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// A Response is what a [Client] keeps of an HTTP response. It is the same on the
// first call and on every replay. A verifier can decode it from
// [effect.VerifyRequest.Value].
type Response struct {
	StatusCode int
	// Header has Content-Type, Content-Encoding, Date, ETag, Last-Modified,
	// Request-Id, X-Request-Id, Retry-After, a Location with no query or user in
	// it, and those in [Client.KeepHeaders]. Any other may be a credential.
	Header http.Header
	// Body is kept as it came, in a file that only the ledger's owner can read.
	Body []byte
	// Recovered reports that the response was lost. Body is then the JSON of the
	// value that a verifier or an operator supplied, and the rest is empty.
	Recovered bool

	// broken is why Body is not whole.
	broken error
}

var keptHeaders = []string{"Content-Type", "Content-Encoding", "Date", "ETag", "Last-Modified", "Request-Id", "X-Request-Id", "Retry-After"}

func carriesCredentials(header string) bool {
	header = strings.ToLower(header)
	return strings.Contains(header, "cookie") || strings.Contains(header, "authorization") || strings.Contains(header, "authenticat")
}

func readResponse(resp *http.Response, keep []string) Response {
	r := Response{StatusCode: resp.StatusCode, Header: http.Header{}}
	keep = slices.Concat(keptHeaders, keep)
	// A signed URL is a credential.
	if !strings.ContainsAny(strings.Join(resp.Header.Values("Location"), ""), "?#@") {
		keep = append(keep, "Location")
	}
	for _, name := range keep {
		if values := resp.Header.Values(name); values != nil {
			r.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	var err error
	r.Body, err = io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxResponse))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		r.broken = errors.New("the response is longer than 8 MiB")
	} else if err != nil {
		r.broken = errors.New("the response broke off")
	}
	return r
}

// stored is a Response's JSON. Its one member tells it from a verifier's value.
type stored struct {
	Response *storedResponse `json:"httpkey.response/v1"`
}

type storedResponse struct {
	Status int         `json:"status"`
	Header http.Header `json:"header"`
	Body   []byte      `json:"body"`
}

// MarshalJSON fails for a body that is not whole, so that the effect is recorded
// as done but the part is never replayed as its result.
func (r Response) MarshalJSON() ([]byte, error) {
	switch {
	case r.broken != nil:
		return nil, r.broken
	case r.Recovered:
		return r.Body, nil
	}
	return json.Marshal(stored{&storedResponse{r.StatusCode, r.Header, r.Body}})
}

// UnmarshalJSON takes what MarshalJSON wrote, and any other value as Recovered.
func (r *Response) UnmarshalJSON(data []byte) error {
	var s stored
	if json.Unmarshal(data, &s) == nil && s.Response != nil {
		*r = Response{StatusCode: s.Response.Status, Header: s.Response.Header, Body: s.Response.Body}
	} else {
		*r = Response{Body: bytes.Clone(data), Recovered: true}
	}
	return nil
}

// A StatusError is a response that does not say done. It is not stored, so only
// the call that sent the request has it.
type StatusError struct{ Response Response }

func (e *StatusError) Error() string { return fmt.Sprintf("HTTP status %d", e.Response.StatusCode) }

// SafeMessage lets the ledger quote the error, which leaves the body out.
func (e *StatusError) SafeMessage() string { return e.Error() }
