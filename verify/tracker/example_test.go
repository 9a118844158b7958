package tracker_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/verify/tracker"
)

func ExampleVerifiers() {
	gitea := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"number": 12, "state": "closed"}`)
	}))
	defer gitea.Close()

	verifiers, err := tracker.Verifiers(tracker.Config{Trackers: []tracker.Tracker{{
		Remote: gitea.URL + "/acme/shop.git", // or "origin", with Config.Dir
		Forge:  tracker.Gitea,
		Actor:  "release-bot",
		Token:  "example", // or GITEA_TOKEN in the environment
	}}})
	if err != nil {
		log.Fatal(err)
	}

	// A program gives verifiers to effect.Open. Probe asks one without a ledger.
	for _, target := range []string{"gitea:acme/shop#12", "gitea:acme/other#12"} {
		v, err := effect.Probe(context.Background(), verifiers[1], effect.VerifyRequest{Kind: tracker.KindIssueClosed, Target: target})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(v.Result, v.Reason)
	}
	// Output:
	// present state-match
	// unknown tracker-blocked
}
