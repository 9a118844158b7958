package cli_test

import (
	"context"
	"fmt"
	"os"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/cli"
)

// A team's own build of the command knows how to ask about its refunds.
func Example() {
	refunds := effect.VerifierFunc(effect.VerifierInfo{Kind: "x.acme.refund", Version: "1.0.0"},
		func(_ context.Context, req effect.VerifyRequest) (effect.Observation, error) {
			fmt.Println("asked about", req.Target)
			return effect.Found(effect.StateMatch, nil), nil
		})

	// In a main function this is cli.Main(refunds).
	p := cli.Program{Verifiers: []effect.EffectVerifier{refunds}, Stdout: os.Stdout}
	code := p.Run(context.Background(), "probe", "--kind", "x.acme.refund", "--target", "x-acme:orders/7", "--format", "text",
		"--effect-id", "eff1_kr5clhlmfaifqhij2axrdxnebnrfesqzoll7zbbtk5slahph3oqq")
	fmt.Println("exit code", code)
	// Output:
	// asked about x-acme:orders/7
	// present eff1_kr5clhlmfaifqhij2axrdxnebnrfesqzoll7zbbtk5slahph3oqq (state-match)
	// exit code 0
}
