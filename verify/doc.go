// Package verify has the verifiers that need only the standard library.
//
// Use [HTTP] for an API that can be asked whether it has an effect, and [File]
// for a file with a known digest. A verifier that needs several requests is an
// [effect.VerifierFunc] over [Fetch] and [Reply.Decode], whose errors carry the
// contract's reasons.
package verify
