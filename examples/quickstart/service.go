package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// service charges for every request that it gets: it drops no repeat. It never
// answers the first one, which gives the demo the time to kill its sender.
type service struct {
	*http.ServeMux
	committed chan payment

	mu          sync.Mutex
	count       int
	byReference map[string]payment
}

func newService() *service {
	s := &service{ServeMux: http.NewServeMux(), committed: make(chan payment, 1), byReference: map[string]payment{}}
	s.HandleFunc("POST /payments", s.pay)
	s.HandleFunc("GET /payments", s.find)
	return s
}

func (s *service) requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count
}

func (s *service) pay(w http.ResponseWriter, r *http.Request) {
	var p payment
	if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &p) != nil {
		http.Error(w, "not a payment", http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	s.count++
	first := s.count == 1
	p.Number = fmt.Sprintf("payment-%d", s.count)
	s.byReference[r.URL.Query().Get("reference")] = p
	s.mu.Unlock()
	if first {
		s.committed <- p
		<-r.Context().Done()
		return
	}
	_ = json.NewEncoder(w).Encode(p) // the client may be gone
}

func (s *service) find(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	p, ok := s.byReference[r.URL.Query().Get("reference")]
	s.mu.Unlock()
	if !ok {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	_ = json.NewEncoder(w).Encode(p) // the client may be gone
}
