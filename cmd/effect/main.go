// Effect records, checks and operates an effect ledger. Run "effect help", or
// see docs/cli.md.
package main

import "github.com/effect-ledger/effect/adapters/cli"

func main() { cli.Main() }
