// Package effect makes an agent's side effects safe to retry and provable
// afterwards.
//
// Start with [Open] and [Ledger.Do]. Do writes a signed intent, runs your
// function, asks the target whether the effect happened, and writes a signed
// outcome. Called again with the same [Spec], in any process and after any
// crash, it returns the first receipt and does not run the function again.
// [Call] does the same and also replays the function's value.
//
// An [EffectVerifier] is how the ledger asks a target; [Acknowledged] stands in
// where a target cannot be asked. After a restart, [Ledger.Recover] settles
// what a crash left open. Every error matches exactly one of the Err values.
//
// The records follow the Effect Ledger Contract v1.
package effect
