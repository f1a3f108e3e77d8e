package membership

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/muster/muster/api"
)

// DefaultPattern fits the pods of a StatefulSet, such as muster-2, also with an underscore and a start time behind.
const DefaultPattern = `^(.+-[0-9]+)(?:_.*)?$`

var (
	defaultPattern = regexp.MustCompile(DefaultPattern)
	nameForm       = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)
)

// CheckName refuses a name that a Member cannot have.
func CheckName(name string) error {
	if !nameForm.MatchString(name) {
		return fmt.Errorf("%.80q cannot be a manager's name; use up to 253 letters, digits, dots, dashes and underscores, starting with a letter or digit", name)
	}
	return nil
}

// ParsePattern reads a regular expression whose groups pick the replica out of a manager's name.
func ParsePattern(text string) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("is not a regular expression: %w", err)
	}
	if pattern.NumSubexp() == 0 {
		return nil, fmt.Errorf("%.80q has no group; put brackets around the part of a name that is the replica, as in %s", text, DefaultPattern)
	}
	return pattern, nil
}

// replicaOf returns "" for a name that misses the pattern. Such a manager is the same replica only as one of the very same name.
func replicaOf(pattern *regexp.Regexp, name string) string {
	if groups := pattern.FindStringSubmatch(name); groups != nil && strings.Join(groups[1:], "") != "" {
		return strings.Join(groups[1:], "/")
	}
	return ""
}

// Replica returns the replica that a Member has joined as, or "".
func Replica(member *api.Member) string { return member.Annotations[replicaAnnotation] }
