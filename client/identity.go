package client

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Identity says who the caller is. Its Extra has api.ExtraRole, api.ExtraOwns and api.ExtraViews.
func (c *Client) Identity(ctx context.Context) (authenticationv1.UserInfo, error) {
	version := authenticationv1.SchemeGroupVersion.String()
	review, err := post[authenticationv1.SelfSubjectReview](ctx, c.rest.Post().AbsPath("/apis", version, "selfsubjectreviews"),
		authenticationv1.SelfSubjectReview{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "SelfSubjectReview"}})
	return review.Status.UserInfo, err
}
