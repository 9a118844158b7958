// Package credential knows the shapes of keys and tokens, which no record may hold.
package credential

import (
	"regexp"
	"strings"
)

// Each pattern runs only on text that holds its needle, in lower case.
var credentials = []struct {
	needle  string
	pattern *regexp.Regexp
}{
	{"vault://", regexp.MustCompile(`(?i)vault://`)},
	{"private key", regexp.MustCompile(`BEGIN [A-Z0-9 ]*PRIVATE KEY`)},
	{"mc4caqaw", regexp.MustCompile(`MC4CAQAwBQYDK2Vw`)},
	{"aiwg_", regexp.MustCompile(`\baiwg_[ar]t_[\w-]{6}`)},
	{"gh", regexp.MustCompile(`(?i)\bgh[oprsu]_[a-z0-9]{12}`)},
	{"github_pat_", regexp.MustCompile(`\bgithub_pat_\w{12}`)},
	{"glpat-", regexp.MustCompile(`\bglpat-[\w-]{20}`)},
	{"xox", regexp.MustCompile(`\bxox[abprs]-[A-Za-z0-9-]{10}`)},
	{"akia", regexp.MustCompile(`\bAKIA[A-Z0-9]{16}\b`)},
	{"aiza", regexp.MustCompile(`\bAIza[\w-]{35}`)},
	{"bearer", regexp.MustCompile(`\b[Bb]earer\s+[\w.~+/=-]{12}`)},
	{"k_", regexp.MustCompile(`\b[sr]k_(live|test)_[A-Za-z0-9]{12}`)},
	{"eyj", regexp.MustCompile(`\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8}`)},
	{"://", regexp.MustCompile(`://[^/@:\s]*:[^/@\s]+@`)},
	// A key has a long unbroken run; sk-learn-examples does not.
	{"sk-", regexp.MustCompile(`(?i)\bsk-([\w-]*[a-z0-9]{16}|[a-z0-9]{12})`)},
}

// In reports whether s holds something shaped like a credential.
func In(s string) bool {
	folded := strings.ToLower(s)
	for _, c := range credentials {
		if strings.Contains(folded, c.needle) && c.pattern.MatchString(s) {
			return true
		}
	}
	return false
}
