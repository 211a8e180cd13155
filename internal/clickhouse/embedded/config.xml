<!-- Written anew at every start. Files in a folder config.d beside this one add to it. -->
<clickhouse>
  <logger>
    <level>warning</level>
    <log>engine.log</log>
    <size>10M</size>
    <count>1</count>
    <console>0</console>
  </logger>
  <send_crash_reports><enabled>false</enabled></send_crash_reports>

  <!-- A server's sizes. With those of the local mode, a few tables starve each other of merges. -->
  <background_pool_size>16</background_pool_size>
  <background_common_pool_size>8</background_common_pool_size>
  <background_move_pool_size>8</background_move_pool_size>
  <background_schedule_pool_size>512</background_schedule_pool_size>
  <background_streaming_schedule_pool_size>16</background_streaming_schedule_pool_size>

  <!-- The default keeps a dropped table for eight minutes, longer than the engine may live. -->
  <database_atomic_delay_before_drop_table_sec>0</database_atomic_delay_before_drop_table_sec>

  <!-- On a busy machine, answer slowly and do not drop connections. -->
  <min_os_cpu_wait_time_ratio_to_drop_connection>0</min_os_cpu_wait_time_ratio_to_drop_connection>
  <max_os_cpu_wait_time_ratio_to_drop_connection>0</max_os_cpu_wait_time_ratio_to_drop_connection>

  <!-- A browser may remember the password, so a web page must not reach the engine through it:
       neither from another site, nor under a domain name that was pointed at loopback. -->
  <http_handlers>
    <rule>
      <headers><Sec-Fetch-Site>regex:cross-site|same-site</Sec-Fetch-Site></headers>
      <handler><type>static</type><status>403</status><response_content>Requests from other sites are refused. Type the address into the browser.</response_content></handler>
    </rule>
    <rule>
      <headers><Host>regex:(?i).*[a-z].*\..*|.*\..*[a-z].*</Host></headers>
      <handler><type>static</type><status>403</status><response_content>Requests by domain name are refused. Use 127.0.0.1 or localhost.</response_content></handler>
    </rule>
    <defaults/>
  </http_handlers>

  <backups><allowed_path>{{html .Dir}}/backups</allowed_path></backups>

  <users_config>config.xml</users_config>
  <profiles>
    <default/>
    <console><max_sessions_for_user>1</max_sessions_for_user></console>
  </profiles>
  <quotas><default/></quotas>
  <users>
    {{- if .Open}}
    <default><password/><networks><ip>::/0</ip></networks><profile>default</profile><access_management>1</access_management></default>
    {{- else}}
    <!-- The engine's own console logs in as default, and can give no password. So that user may do nothing but open
         the ports, and has one session, which the console holds from before they are open until the end. -->
    <default><password/><networks><ip>::/0</ip></networks><profile>console</profile><grants><query>GRANT SYSTEM LISTEN ON *.*</query></grants></default>
    {{- end}}
    {{- range $name, $password := .Passwords}}
    <{{$name}}><password>{{html $password}}</password><networks><ip>::/0</ip></networks><profile>default</profile>
      {{- if not $.Open}}<access_management>1</access_management>{{end}}</{{$name}}>
    {{- end}}
  </users>
</clickhouse>
