package gitcmd

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"
)

// Settings are a repository's own configuration, under the names that
// git config --list gives them. Each name's values are in the file's order.
type Settings map[string][]string

// Last returns the value that counts for a setting that takes only one.
func (s Settings) Last(name string) string {
	if values := s[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// Settings reads the repository's configuration. It runs program only for a
// file that includes another, or that go-git cannot parse.
func (l Location) Settings(ctx context.Context, program string) (Settings, error) {
	data, err := os.ReadFile(filepath.Join(l.CommonDir, "config"))
	if err != nil {
		return nil, err
	}
	settings, parsed := Settings{}, config.New()
	err = config.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF")))).Decode(parsed)
	if err != nil || parsed.HasSection("include") || parsed.HasSection("includeIf") {
		list, err := l.Git(program).Read(ctx, "", "config", "--local", "--includes", "--list", "-z")
		for entry := range strings.SplitSeq(strings.TrimSuffix(list, "\x00"), "\x00") {
			name, value, _ := strings.Cut(entry, "\n")
			settings[name] = append(settings[name], value)
		}
		return settings, err
	}
	add := func(prefix string, options config.Options) {
		for _, option := range options {
			name := prefix + strings.ToLower(option.Key)
			settings[name] = append(settings[name], option.Value)
		}
	}
	for _, section := range parsed.Sections {
		prefix := strings.ToLower(section.Name) + "."
		add(prefix, section.Options)
		for _, sub := range section.Subsections {
			add(prefix+sub.Name+".", sub.Options)
		}
	}
	return settings, nil
}

var objectID = regexp.MustCompile(`^[0-9a-f]{40}(?:[0-9a-f]{24})?$`)

// IsObjectID reports whether s is a full SHA-1 or SHA-256 ID, in lower case.
func IsObjectID(s string) bool { return objectID.MatchString(s) }
