package api

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const maxBackupsKept = 1000

var (
	bucketPattern     = regexp.MustCompile(`^s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[A-Za-z0-9._=+-]{1,100}){0,8}/?$`)
	s3EndpointPattern = regexp.MustCompile(`^https?://` + hostAndPort + `/?$`)
	regionPattern     = regexp.MustCompile(`^[A-Za-z0-9_-]{0,64}$`)
)

// Directory returns the path in a destination like file:///DIRECTORY, which is taken as written, or "".
func (b SiteBackup) Directory() string {
	if dir, ok := strings.CutPrefix(b.To, "file://"); ok && path.IsAbs(dir) {
		return path.Clean(dir)
	}
	return ""
}

func (b SiteBackup) validate(at *field.Path) field.ErrorList {
	errs := append(validateDelay(at.Child("every"), b.Every, 10*time.Second), validateKeep(at.Child("keep"), b.Keep, maxBackupsKept)...)
	isS3 := strings.HasPrefix(b.To, "s3://")
	switch {
	case isS3 && b.Credentials == nil:
		errs = append(errs, field.Required(at.Child("credentials"), "name a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"))
	case !isS3 && (b.Credentials != nil || b.Endpoint != "" || b.Region != ""):
		errs = append(errs, field.Forbidden(at, "credentials, endpoint and region are for S3; set `to: s3://BUCKET/PREFIX`, or leave them out"))
	}
	return slices.Concat(errs, validateSiteSecret(at.Child("credentials"), b.Credentials), b.ValidateDestination(at))
}

// ValidateDestination returns what is wrong with To, Endpoint and Region. It repeats no URL that may hold a password.
func (b SiteBackup) ValidateDestination(at *field.Path) (errs field.ErrorList) {
	const noLogin = "must hold no user or password; the credentials are given apart from it"
	switch dir := b.Directory(); {
	case b.To == "", len(dir) > 1 && len(dir) <= 1024 && !strings.ContainsFunc(dir, func(r rune) bool { return r < ' ' }):
	case strings.Contains(b.To, "@"):
		errs = append(errs, field.Forbidden(at.Child("to"), noLogin))
	case !bucketPattern.MatchString(b.To) || path.Clean(b.To[len("s3://"):]) != strings.TrimSuffix(b.To[len("s3://"):], "/"):
		before, _, _ := strings.Cut(b.To, "?")
		errs = append(errs, field.Invalid(at.Child("to"), before, "must be like s3://bucket/prefix or file:///mnt/backups; an S3 server's URL is the endpoint"))
	}
	switch {
	case strings.Contains(b.Endpoint, "@"):
		errs = append(errs, field.Forbidden(at.Child("endpoint"), noLogin))
	case b.Endpoint != "" && !s3EndpointPattern.MatchString(b.Endpoint):
		errs = append(errs, field.Invalid(at.Child("endpoint"), b.Endpoint, "must be a URL with a host in lower case and no path, such as https://s3.example:9000"))
	}
	if !regionPattern.MatchString(b.Region) {
		errs = append(errs, field.Invalid(at.Child("region"), b.Region, "must be a name such as eu-central-1"))
	}
	return errs
}
