// Package verify has the verifiers that need only the standard library.
package verify
