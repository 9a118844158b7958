package effect

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The digest-only scan keeps secrets and bodies out of records, which are kept
// for years and shown to auditors. It refuses values shaped like credentials,
// and names that can only mean a secret or a body. It never echoes a match.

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

var (
	// secretNames are refused whole, and secretEndings as a name's last words.
	secretNames   = []string{"body", "text", "content", "prompt", "payload", "token", "bearer", "cookie", "authorization", "rawstate"}
	secretEndings = []string{
		"password", "passwd", "passphrase", "secret", "credential", "credentials", "apikey", "privatekey", "secretkey",
		"secretaccesskey", "accesstoken", "refreshtoken", "authtoken", "bearertoken", "sessiontoken", "apitoken",
		"privatereasoning", "vaultlocator", "providerbody", "rawbody", "requestbody", "responsebody",
	}
)

func looksLikeCredential(s string) bool {
	folded := strings.ToLower(s)
	for _, c := range credentials {
		if strings.Contains(folded, c.needle) && c.pattern.MatchString(s) {
			return true
		}
	}
	return false
}

func scanValue(field, value string) error {
	if looksLikeCredential(value) {
		return invalid("restricted-material", "%s looks like a credential; records hold only references and digests", field)
	}
	return nil
}

// scanMembers scans a context or an evidence map.
func scanMembers(field string, members map[string]any) error {
	for name, value := range members {
		var text string
		if v := reflect.ValueOf(value); v.Kind() == reflect.String {
			text = v.String()
		}
		if looksLikeCredential(name) || looksLikeCredential(text) {
			return invalid("restricted-material", "%s[%s] looks like a credential; records hold only references and digests", field, quoteSafely(name))
		}
		if _, flag := value.(bool); !flag && namesSecret(name) {
			return invalid("restricted-material", "%s[%s] names a secret or a body; record a digest or a reference, under a name that says so", field, quoteSafely(name))
		}
	}
	return nil
}

func namesSecret(name string) bool {
	folded := strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
	return slices.Contains(secretNames, folded) ||
		slices.ContainsFunc(secretEndings, func(ending string) bool { return strings.HasSuffix(folded, ending) })
}

// quoteSafely quotes a caller's name for a message, unless it may be a secret.
func quoteSafely(name string) string {
	if len(name) > 80 || looksLikeCredential(name) {
		return "(not shown)"
	}
	return strconv.Quote(name)
}
