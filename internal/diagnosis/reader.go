package diagnosis

import (
	"regexp"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/muster/muster/api"
)

// Reader is whom advice is for. A condition has one message for all who may read it, and Reader fits that to one of them.
type Reader struct {
	Admin bool
	// ViewsSite is true for an administrator too.
	ViewsSite bool
	// Owns are the namespaces in which the reader may change things.
	Owns []string
}

// ReaderOf goes by what a manager says of its caller.
func ReaderOf(user authenticationv1.UserInfo) Reader {
	admin := slices.Contains(user.Extra[api.ExtraRole], string(api.RoleAdmin))
	return Reader{Admin: admin, ViewsSite: admin || slices.Contains(user.Extra[api.ExtraViews], "*"), Owns: user.Extra[api.ExtraOwns]}
}

// These match a command without the program's name. One that none of the first three matches is an administrator's.
var (
	readsSite  = regexp.MustCompile(`^(get|describe) \S*\b(pool|member)s?\b`)
	readsOnly  = regexp.MustCompile(`^(get|describe|wait|console|login|logout|version)( |$)| --help$`)
	forTenants = regexp.MustCompile(`^(apply|edit|export|kubeconfig|pause|plan|reboot|restart|resume|rotate ca|scale|(backup|restore) --cluster|` +
		`delete (cluster|app|snapshot|secret)s?|host (check|drain|uncordon|erase-volumes|logs|power cycle|rejoin|replace))( |$)`)
	upgrades     = regexp.MustCompile(`^upgrade \S+ `)
	readsSecrets = regexp.MustCompile(`^(get|describe) \S*\bsecrets?\b`)
	namespaced   = regexp.MustCompile(`^(export|kubeconfig|pause|reboot|restart|resume|rotate ca|scale|(backup|restore) --cluster) |` +
		`^(get|describe|delete|edit|wait) \S*\b(cluster|app|snapshot|secret|event)s?\b`)
	hasNamespace = regexp.MustCompile(` (-n|--namespace|-A|--all-namespaces)\b`)

	quoted   = regexp.MustCompile("`muster ([^`]+)`")
	harmless = regexp.MustCompile(`^[\w.][\w.:/=,-]*$`)
)

// Fit returns the diagnosis of an object in a namespace, or in none, with only a Next that the reader may run.
func (r Reader) Fit(d Diagnosis, namespace string) Diagnosis {
	d.Cause = r.Message(d.Cause, namespace)
	if _, command, _ := strings.Cut(d.Next, " "); r.needs(command, namespace) != "" {
		d.Next = ""
	}
	return d
}

// Message gives each command in a message its namespace, which one that an older manager stored may lack,
// and says who can run those that the reader cannot.
func (r Reader) Message(message, namespace string) string {
	var fitted strings.Builder
	done := 0
	for _, at := range quoted.FindAllStringSubmatchIndex(message, -1) {
		command := message[at[2]:at[3]]
		fitted.WriteString(message[done:at[3]])
		if namespace != "" && (namespaced.MatchString(command) || isUpgrade(command)) && !hasNamespace.MatchString(command) {
			fitted.WriteString(" -n " + word(namespace))
		}
		fitted.WriteString("`")
		sentence := message[strings.LastIndex(message[:at[0]], ". ")+1 : at[0]]
		if who := r.needs(command, namespace); who != "" && !strings.Contains(sentence, "dministrator") {
			fitted.WriteString(" (ask " + who + ")")
		}
		done = at[1]
	}
	return fitted.String() + message[done:]
}

// needs returns who can run a command, or "" if the reader can.
func (r Reader) needs(command, namespace string) string {
	switch {
	case r.Admin, r.ViewsSite && readsSite.MatchString(command):
		return ""
	case forTenants.MatchString(command), isUpgrade(command), readsSecrets.MatchString(command):
		if slices.Contains(r.Owns, namespace) {
			return ""
		} else if namespace != "" {
			return "the tenant or an administrator"
		}
	case readsOnly.MatchString(command) && !readsSite.MatchString(command):
		return ""
	}
	return "an administrator"
}

func isUpgrade(command string) bool {
	return upgrades.MatchString(command) && !strings.HasPrefix(command, "upgrade agents")
}

// word keeps a name from adding to a command that somebody will paste into a shell.
func word(name string) string {
	if harmless.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
