package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/verify"
)

const (
	kind = "x.acme.shipment"
	// Acme says that a new shipment shows in its listings within this time.
	listingLag = 30 * time.Second
	maxPages   = 100
)

// Shipments verifies that an order has a shipment whose reference is the effect's
// ID. Its targets are x-acme:orders/<number>.
type Shipments struct {
	URL string
	// Token needs only to read.
	Token string
}

type shipment struct {
	Tracking  string `json:"tracking"`
	Reference string `json:"reference"`
}

// A page is part of an order's shipments. Next is a cursor, and empty on the last
// page. It is a pointer so that a reply without it does not pass for the last.
type page struct {
	Shipments []shipment `json:"shipments"`
	Next      *string    `json:"next"`
}

// Info is recorded with each answer. Raise the version when an answer changes.
func (Shipments) Info() effect.VerifierInfo {
	return effect.VerifierInfo{Kind: kind, Version: "1.0.0", CanReportAbsent: true}
}

// Verify says absent only after it has read the last page. Each error is unknown.
func (s Shipments) Verify(ctx context.Context, req effect.VerifyRequest) (effect.Observation, error) {
	order, ok := strings.CutPrefix(req.Target, "x-acme:orders/")
	if !ok || order == "" || strings.Trim(order, "0123456789") != "" {
		return effect.Undetermined(effect.MalformedResponse, nil), nil
	}
	// Taken before the first page, which is only as new as this.
	age := time.Since(req.DispatchedAt)
	cursor := ""
	for pages := 1; pages <= maxPages; pages++ {
		p, err := s.page(ctx, order, cursor)
		if err != nil {
			return effect.Observation{}, err
		}
		evidence := map[string]any{"order": order, "pages": pages}
		for _, sent := range p.Shipments {
			if sent.Reference == string(req.ID) {
				evidence["tracking"] = sent.Tracking
				found := effect.Found(effect.MarkerMatch, evidence)
				found.Value = sent // what Call returns if fn's own answer was lost
				return found, nil
			}
		}
		switch cursor = *p.Next; {
		case cursor != "":
		case age < listingLag:
			return effect.Undetermined(effect.ConsistencyLag, evidence), nil
		default:
			return effect.NotFound(evidence), nil
		}
	}
	return effect.Undetermined(effect.PagingIncomplete, nil), nil
}

// page's errors carry the contract's reasons, from Fetch and Decode.
func (s Shipments) page(ctx context.Context, order, cursor string) (page, error) {
	var p page
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/orders/"+order+"/shipments?after="+url.QueryEscape(cursor), nil)
	if err != nil {
		return p, err
	}
	req.Header.Set("Authorization", "Bearer "+s.Token)
	reply, err := verify.Fetch(nil, req, verify.DefaultMaxReply)
	if err == nil {
		err = reply.Decode(&p)
	}
	if err == nil && (p.Shipments == nil || p.Next == nil) {
		err = fmt.Errorf("%w: the reply is not a page of shipments", effect.MalformedResponse)
	}
	return p, err
}
