package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync"
)

const pageSize = 2

// A carrier is Acme's API, with one order, 1001, that has three shipments. It
// drops no repeat, and answers each new shipment with a 504.
type carrier struct {
	*http.ServeMux
	mu        sync.Mutex
	shipments []shipment
}

func newCarrier() *carrier {
	c := &carrier{ServeMux: http.NewServeMux(), shipments: []shipment{{"ACME-1", "a"}, {"ACME-2", "b"}, {"ACME-3", "c"}}}
	c.HandleFunc("POST /orders/1001/shipments", c.create)
	c.HandleFunc("GET /orders/1001/shipments", c.list)
	return c
}

func (c *carrier) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.shipments)
}

func (c *carrier) create(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shipments = append(c.shipments, shipment{fmt.Sprint("ACME-", len(c.shipments)+1), r.FormValue("reference")})
	w.WriteHeader(http.StatusGatewayTimeout)
}

func (c *carrier) list(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	after, _ := strconv.Atoi(r.FormValue("after")) // no cursor is the start
	rest, next := c.shipments[min(max(after, 0), len(c.shipments)):], ""
	if len(rest) > pageSize {
		rest, next = rest[:pageSize], strconv.Itoa(after+pageSize)
	}
	_ = json.NewEncoder(w).Encode(page{rest, &next}) // the client may be gone
}
