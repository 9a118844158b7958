package httpprofile

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const unreserved = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"

// parseTarget checks that a URL has only one spelling, and returns its origin. It
// splits the text itself, since net/url forgives what the profile must refuse.
func parseTarget(target string) (origin string, _ error) {
	scheme, rest, absolute := strings.Cut(target, "://")
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	path, query, hasQuery := strings.Cut(rest[len(authority):], "?")
	return "https://" + authority, cmp.Or(
		p.Require(absolute && authority != "" && len(target) <= 4096 && !strings.ContainsFunc(target, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }),
			"TARGET_SYNTAX", "the target must be an absolute URL of at most 4,096 bytes, with no space or control character"),
		p.Require(strings.EqualFold(scheme, "https"), "TARGET_SCHEME", "the target must be https"),
		p.Require(!strings.Contains(authority, "@"), "TARGET_USERINFO", "the target may hold no user or password"),
		p.Require(!strings.Contains(target, "#"), "TARGET_FRAGMENT", "the target may have no fragment"),
		p.Require(isASCII(authority), "TARGET_ASCII_HOST", "the host must be ASCII; write it in Punycode"),
		p.Require(escapesAreCanonical(target), "TARGET_PERCENT_ENCODING", "escapes must be uppercase, and only of characters that need one"),
		p.Require(!hasQuery || query != "" && slices.IsSorted(strings.Split(query, "&")), "TARGET_QUERY_ORDER", "the query's pairs must be in byte order"),
		p.Require(scheme == "https" && authorityIsCanonical(authority) && pathIsCanonical(path) && isASCII(query) && !strings.ContainsAny(query, `"'<>`),
			"TARGET_CANONICAL", "the target must have a lowercase host and a path, no :443 and no dot segment, and be percent-encoded"))
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII })
}

func escapesAreCanonical(s string) bool {
	for _, after := range strings.Split(s, "%")[1:] {
		digits := after[:min(2, len(after))]
		b, err := strconv.ParseUint(digits, 16, 8)
		if err != nil || len(digits) < 2 || digits != strings.ToUpper(digits) || strings.IndexByte(unreserved, byte(b)) >= 0 {
			return false
		}
	}
	return true
}

// authorityIsCanonical follows the WHATWG URL standard, for which a host that ends
// in a number is an IPv4 address in any of several spellings.
func authorityIsCanonical(authority string) bool {
	host := authority
	if i := strings.LastIndexByte(authority, ':'); i > strings.LastIndexByte(authority, ']') {
		port, err := strconv.ParseUint(authority[i+1:], 10, 16)
		if host = authority[:i]; err != nil || port == 443 || strconv.FormatUint(port, 10) != authority[i+1:] {
			return false
		}
	}
	if inner, ok := strings.CutPrefix(host, "["); ok {
		addr, err := netip.ParseAddr(strings.TrimSuffix(inner, "]"))
		return err == nil && addr.Is6() && !addr.Is4In6() && addr.Zone() == "" && addr.String()+"]" == inner
	}
	name := strings.TrimSuffix(host, ".")
	if last := name[strings.LastIndexByte(name, '.')+1:]; strings.Trim(last, "0123456789") == "" ||
		strings.HasPrefix(last, "0x") && strings.Trim(last[2:], "0123456789abcdef") == "" {
		addr, err := netip.ParseAddr(host)
		return err == nil && addr.Is4()
	}
	return strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-._") == ""
}

// pathIsCanonical also refuses |, which net/url would send as another text.
func pathIsCanonical(path string) bool {
	return strings.HasPrefix(path, "/") && isASCII(path) && !strings.ContainsAny(path, "\"<>^`{}|\\") &&
		!strings.Contains(path+"/", "/./") && !strings.Contains(path+"/", "/../")
}
