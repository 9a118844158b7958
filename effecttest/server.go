package effecttest

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
)

// A Server is a local HTTP server that [CheckVerifier] can break. At all other
// times it serves its handler unchanged.
type Server struct {
	*httptest.Server
	handler http.Handler

	mu    sync.Mutex
	query *query
}

// NewServer serves handler until the test ends. The handler is a fake of the
// target, or a reverse proxy to a real one.
func NewServer(tb testing.TB, handler http.Handler) *Server {
	s := &Server{handler: handler}
	s.Server = httptest.NewServer(http.HandlerFunc(s.serve))
	tb.Cleanup(s.Close)
	return s
}

// A query is one call of Verify, of which requests first to last are broken.
type query struct {
	fault       httpFault
	first, last int
	requests    int
	deadline    *deadline
}

// watch counts and breaks the requests of q until stop is called.
func (s *Server) watch(q *query) (stop func() (requests int)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.query = q
	return func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.query = nil
		return q.requests
	}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	q, broken := s.query, false
	if q != nil {
		q.requests++
		broken = q.first <= q.requests && q.requests <= q.last
	}
	s.mu.Unlock()
	if !broken {
		s.handler.ServeHTTP(w, r)
		return
	}
	right := httptest.NewRecorder()
	s.handler.ServeHTTP(right, r)
	q.fault.serve(w, right, q.deadline)
}

// An httpFault answers in place of the right response.
type httpFault struct {
	name  string
	serve func(w http.ResponseWriter, right *httptest.ResponseRecorder, d *deadline)
}

var httpFaults = []httpFault{
	statusFault(http.StatusUnauthorized),
	statusFault(http.StatusForbidden),
	statusFault(http.StatusTooManyRequests),
	statusFault(http.StatusInternalServerError),
	statusFault(http.StatusServiceUnavailable),
	{"a dropped connection", func(http.ResponseWriter, *httptest.ResponseRecorder, *deadline) {
		panic(http.ErrAbortHandler)
	}},
	{"a timeout", func(_ http.ResponseWriter, _ *httptest.ResponseRecorder, d *deadline) {
		d.expire()
		panic(http.ErrAbortHandler)
	}},
	{"a body cut short", func(w http.ResponseWriter, right *httptest.ResponseRecorder, _ *deadline) {
		body := right.Body.Bytes()
		send(w, right, body[:len(body)/2], len(body))
	}},
	{"half a JSON document", func(w http.ResponseWriter, right *httptest.ResponseRecorder, _ *deadline) {
		// Only where the damage shows: no reader could tell half of a plain text.
		body := right.Body.Bytes()
		if half := body[:len(body)/2]; json.Valid(body) && !json.Valid(half) {
			body = half
		}
		send(w, right, body, len(body))
	}},
}

func statusFault(code int) httpFault {
	return httpFault{"status " + strconv.Itoa(code), func(w http.ResponseWriter, _ *httptest.ResponseRecorder, _ *deadline) {
		// Well-formed JSON, which decodes as "no results" for one who skips the status.
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = w.Write([]byte(`{"message":"` + http.StatusText(code) + `"}`))
	}}
}

func send(w http.ResponseWriter, right *httptest.ResponseRecorder, body []byte, declared int) {
	maps.Copy(w.Header(), right.Header())
	w.Header().Set("Content-Length", strconv.Itoa(declared))
	w.WriteHeader(right.Code)
	_, _ = w.Write(body)
}
