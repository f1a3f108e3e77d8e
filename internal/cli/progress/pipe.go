package progress

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/text"
)

const (
	// hostTroubleGrace lets a cluster's condition name a host's trouble first, since that has the better next step.
	hostTroubleGrace = 3 * time.Second
	// A state that has been shortened or left out is said in full once it has stood for lastsLong.
	lastsLong = 30 * time.Second
)

// These only tell what is a repetition. A message of another shape is said whole.
var (
	clause = regexp.MustCompile(`.+?(?:[.;] |$)`)
	// whoIsAt matches the hosts before a step.
	whoIsAt = regexp.MustCompile(`^(?:Also, )?[a-z0-9.-]+(?:, [a-z0-9.-]+)*(?: and \d+ more)?: `)
	word    = regexp.MustCompile(`[a-z0-9]+(?:[.-]+[a-z0-9]+)*`)
	// podOrCount matches what Kubernetes adds to a Deployment's name for a pod, and numbers.
	podOrCount = regexp.MustCompile(`-[a-z0-9]{5,10}-[a-z0-9]{5}\b|\b\d+\b`)
)

// pipe writes a log. It says each step once for a cluster, with the hosts that reach it first, and each problem once.
type pipe struct {
	out        io.Writer
	unanswered bool
	logs       map[Target]*rolloutLog
}

func (p *pipe) show(v view) {
	say := func(subject, text string) {
		fmt.Fprintf(p.out, "%5.1fs %s: %s\n", v.elapsed.Seconds(), Clean(subject), Clean(text))
	}
	if v.trouble != nil && !p.unanswered {
		say("manager", "does not answer; trying again")
	} else if v.trouble == nil && p.unanswered {
		say("manager", "answers again")
	}
	p.unanswered = v.trouble != nil
	for _, r := range v.where(func(r rollout) bool { return r.loaded }) {
		if p.logs[r.Target] == nil {
			p.logs[r.Target] = &rolloutLog{said: map[string]bool{}, hosts: map[string]bool{}}
		}
		log := p.logs[r.Target]
		for _, host := range r.hosts {
			log.hosts[host.Name] = true
		}
		for _, news := range log.hostNews(r, v.elapsed) {
			say(news.subject(), news.text)
		}
		if news := log.stateNews(r, v.elapsed); news != "" {
			say(r.title(), news)
		}
	}
}

func (p *pipe) finish(v view) { p.show(v) }

// rolloutLog is what a pipe has said of one rollout.
type rolloutLog struct {
	// said has steps and problems without the names that change, and whole states.
	said map[string]bool
	// hosts are all that the cluster has had.
	hosts map[string]bool
	// problems are those that hosts' lines have had, and failures the cluster's messages about failing hosts. Both are without hosts' names.
	problems, failures []string
	// state is the rollout's at the last look, and has been so since stateSince.
	state      string
	stateSince time.Duration
	// failingSince is by host.
	failingSince map[string]time.Duration
}

// isNew notes that something is said.
func (l *rolloutLog) isNew(gist string) bool {
	was := l.said[gist]
	l.said[gist] = true
	return !was
}

// hostsAt is a step or a problem, and who has it.
type hostsAt struct {
	hosts []string
	text  string
}

func (h hostsAt) subject() string {
	if len(h.hosts) == 1 {
		return "host " + h.hosts[0]
	}
	return "hosts " + text.List(h.hosts)
}

func (l *rolloutLog) hostNews(r rollout, now time.Duration) (news []hostsAt) {
	lineOf, failingSince := map[string]int{}, map[string]time.Duration{}
	for _, host := range r.hosts {
		step := Step(host)
		line, shared := lineOf[step]
		advice := ""
		if urgency(host) == failing {
			since, known := l.failingSince[host.Name]
			if !known {
				since = now
			}
			failingSince[host.Name] = since
			if r.isRoutine() && now-since < hostTroubleGrace || !l.isNewTrouble(r, host) && !shared {
				continue
			}
			advice = fmt.Sprintf(". See `muster describe host %s`", host.Name)
		} else if !shared && !l.isNew(step) {
			continue
		}
		if !shared {
			line, lineOf[step], news = len(news), len(news), append(news, hostsAt{text: step + advice})
		}
		news[line].hosts = append(news[line].hosts, host.Name)
	}
	l.failingSince = failingSince
	return news
}

// isNewTrouble counts a problem once however many hosts have it, and silence once for each host. What the cluster's message has is not new.
func (l *rolloutLog) isNewTrouble(r rollout, host *api.Host) bool {
	message := Clean(r.blocker().Message)
	if isSilent(host) {
		return l.isNew(host.Name+" is silent") && !slices.Contains(word.FindAllString(message, -1), host.Name)
	}
	problem := l.withoutHosts(Clean(host.Status.Progress.Problem))
	has := func(failure string) bool { return strings.Contains(failure, problem) }
	if !l.isNew(podOrCount.ReplaceAllString(problem, "")) || has(l.withoutHosts(message)) || slices.ContainsFunc(l.failures, has) {
		return false
	}
	l.problems = append(l.problems, problem)
	return true
}

// stateNews returns what is to be said of a rollout's state, or "".
func (l *rolloutLog) stateNews(r rollout, now time.Duration) string {
	state := r.state()
	if state == l.state {
		if now-l.stateSince >= lastsLong && l.isNew(state) {
			return "still " + state
		}
		return ""
	}
	l.state, l.stateSince = state, now
	news := state
	if blocker := r.blocker(); r.isPending() && blocker.Message != "" {
		if !r.IsApp {
			news = l.clusterNews(r)
		} else if !l.isNew(podOrCount.ReplaceAllString(strings.TrimRight(clause.FindString(Clean(blocker.Message)), ".; "), "")) {
			news = ""
		}
	} else if r.isPending() && l.said[state] {
		news = ""
	}
	if news == state {
		l.said[state] = true
	}
	return news
}

// clusterNews returns the whole state if it has a new problem, and otherwise its new steps.
func (l *rolloutLog) clusterNews(r rollout) string {
	message, isFailing := Clean(r.blocker().Message), r.blocker().Reason == api.ReasonHostFailing
	if isFailing {
		message = l.withoutKnownProblem(message)
	}
	var fresh string
	whole := false
	for _, clause := range clause.FindAllString(message, -1) {
		gist := strings.TrimRight(clause, ".; ")
		who := whoIsAt.FindString(gist)
		if gist = gist[len(who):]; r.isRoutine() || isFailing {
			gist = l.withoutHosts(gist)
		}
		if l.isNew(gist) {
			if before, cut := strings.CutSuffix(fresh, "; "); cut && unicode.IsUpper(rune(clause[0])) {
				// The end of the sentence has been left out.
				fresh = before + ". "
			}
			fresh, whole = fresh+clause, whole || who == "" && !r.isRoutine()
		}
	}
	switch {
	case whole:
		return r.state()
	case fresh == "":
		return ""
	}
	return Clean(r.blocker().Reason) + ": " + strings.TrimRight(strings.TrimPrefix(fresh, "Also, "), ".; ")
}

// withoutKnownProblem drops the part of a message that is about a problem which a host's line has had.
func (l *rolloutLog) withoutKnownProblem(message string) string {
	failure := l.withoutHosts(message)
	if !slices.Contains(l.failures, failure) {
		l.failures = append(l.failures, failure)
	}
	if !slices.ContainsFunc(l.problems, func(problem string) bool { return strings.Contains(failure, problem) }) {
		return message
	}
	if inside, _, both := strings.Cut(message, ". Also, "); both {
		return inside
	}
	return ""
}

// withoutHosts puts a placeholder for each name of the rollout's hosts.
func (l *rolloutLog) withoutHosts(message string) string {
	return word.ReplaceAllStringFunc(message, func(name string) string {
		if l.hosts[name] {
			return "HOST"
		}
		return name
	})
}

// isRoutine reports whether the blocker is only work under way.
func (r rollout) isRoutine() bool {
	return r.blocker().Reason == "" || r.blocker().Reason == api.ReasonProgressing
}
