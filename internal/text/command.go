package text

import "strings"

// Arguments joins names for a command in a message. It stays short: the message that follows its run names the next few.
func Arguments(names []string) string {
	const shown = 8
	return strings.Join(names[:min(len(names), shown)], " ")
}

// Ref turns a key, namespace/name, into the arguments that name its object in a command: name -n namespace.
func Ref(key string) string {
	namespace, name, _ := strings.Cut(key, "/")
	return name + " -n " + namespace
}
