# MovieTweetings (Simon Dooms, MIT licence): ratings posted on Twitter. Any rating counts as a positive.
# Copy this file beside the data, then: nightrank run -c movietweetings.yaml --date 2013-08-24
name: movies
events:
  path: ratings.dat
  columns: [user, movie, rating, time]
  user: user
  item: movie
  time: time
ranking:
  horizon_days: 7
