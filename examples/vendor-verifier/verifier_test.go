package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/effecttest"
)

// The shipment lands on the second page, so the check breaks both requests.
func TestShipmentsConform(t *testing.T) {
	acme := newCarrier()
	server := effecttest.NewServer(t, acme)
	effecttest.CheckVerifier(t, effecttest.VerifierCase{
		Verifier: Shipments{URL: server.URL},
		Server:   server,
		Spec:     shipOrder,
		Perform: func(ctx context.Context, id effect.ID) error {
			if _, err := ship(ctx, server.URL, id); acme.count() != 4 {
				return err
			}
			return nil
		},
	})
}

// These are the doubts that CheckVerifier cannot know of.
func TestShipmentsDoubt(t *testing.T) {
	always := func(body string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	for name, c := range map[string]struct {
		api    http.Handler
		target string
		age    time.Duration
		want   effect.Reason
	}{
		"the listing may lag": {newCarrier(), shipOrder.Target, -time.Hour, effect.ConsistencyLag},
		"no such order":       {newCarrier(), "x-acme:orders/7", time.Hour, effect.ContainerUnreadable},
		"not an order":        {newCarrier(), "x-acme:orders/../1001", time.Hour, effect.MalformedResponse},
		"pages without end":   {always(`{"shipments":[],"next":"more"}`), shipOrder.Target, time.Hour, effect.PagingIncomplete},
		"no cursor":           {always(`{"shipments":[]}`), shipOrder.Target, time.Hour, effect.MalformedResponse},
		"no list":             {always(`{"next":""}`), shipOrder.Target, time.Hour, effect.MalformedResponse},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(c.api)
			defer server.Close()
			req := effect.VerifyRequest{ID: "eff1_other", Kind: kind, Target: c.target, DispatchedAt: time.Now().Add(-c.age)}
			if got, err := effect.Probe(t.Context(), Shipments{URL: server.URL}, req); err != nil || got.Reason != c.want {
				t.Errorf("%v, %s, error %v; want %s", got.Result, got.Reason, err, c.want)
			}
		})
	}
}
