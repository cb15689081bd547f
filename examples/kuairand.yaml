# KuaiRand-Pure (Kuaishou; Gao et al., CIKM 2022; CC BY-SA 4.0): impressions of short videos, with clicks.
# Copy this file beside the data, then: nightrank run -c kuairand.yaml --date 2022-05-08
name: videos
timezone: Asia/Shanghai
events:
  path: log.csv.gz
  user: user_id
  item: video_id
  time: time_ms
  label: is_click
  where: is_rand = 0
  context: [tab] # play_time_ms, long_view and the like are outcomes, so they must not be listed here
users: { path: users.csv.gz, id: user_id }
items: { path: videos.csv.gz, id: video_id }
